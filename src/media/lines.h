// Text files as editors and shells save them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace camshaft::media {

struct Line {
  size_t number = 0;  // From 1.
  std::string text;   // In UTF-8 if the file is in UTF-16, and otherwise as it is. It has no trailing blanks.
};

/// Whether it could be text: nothing near its start is a control character, once it is decoded.
bool is_text(std::string_view content);

/// The lines that are not blank, whatever ends them, with no byte-order mark.
std::vector<Line> lines_of(std::string_view content);

std::string_view trimmed(std::string_view text);

}  // namespace camshaft::media
