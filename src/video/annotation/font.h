// A small bitmap font, so that drawing needs no library and no file.
#pragma once

#include <string>
#include <string_view>

namespace camshaft::video::font {

constexpr int glyph_width = 5;
constexpr int glyph_height = 9;

/// One glyph for each character of UTF-8 text. Those beyond ASCII become an empty box.
std::string glyphs_for(std::string_view text);

bool has_ink(char glyph, int x, int y);

}  // namespace camshaft::video::font
