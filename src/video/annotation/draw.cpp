#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "camshaft/annotation.h"
#include "video/annotation/brush.h"
#include "video/annotation/font.h"

namespace camshaft::video {
namespace {

constexpr int frame_pixels_per_dot = 360;
constexpr size_t longest_caption = 40;
constexpr Color black_ink = {0, 0, 0, 1};
constexpr Color white_ink = {1, 1, 1, 1};

/// An object of a classifier on whole frames, which has no detection of its own to show.
bool stands_for_frame(const Object& object) { return object.class_id < 0; }

std::string caption_line(const std::string& label, int class_id, float confidence) {
  std::string name = label.empty() ? fmt::format("class {}", class_id) : font::glyphs_for(label);
  if (name.size() > longest_caption) name = fmt::format("{:.{}}...", name, longest_caption - 3);
  return fmt::format("{} {:.2f}", name, confidence);
}

std::vector<std::string> caption_of(const Object& object) {
  std::vector<std::string> lines;
  if (!stands_for_frame(object))
    lines.push_back(caption_line(object.label, object.class_id, object.confidence));
  for (const Classification& found : object.classifications)
    lines.push_back(caption_line(found.label, found.class_id, found.confidence));
  return lines;
}

/// Measures everything in dots, which grow with the frame.
class Annotator {
 public:
  explicit Annotator(const Frame& frame)
      : brush_(frame),
        width_(frame.width),
        height_(frame.height),
        dot_(std::max(1, (std::min(width_, height_) + frame_pixels_per_dot / 2) / frame_pixels_per_dot)) {}

  void draw_box(const Object& object) const {
    const auto [left, top, right, bottom] = area_of(object.box);
    if (object.background_color) brush_.fill({left, top, right, bottom}, *object.background_color);
    const int line = std::min({std::max(2, dot_), right - left, bottom - top});
    brush_.fill({left, top, right, top + line}, object.border_color);
    brush_.fill({left, bottom - line, right, bottom}, object.border_color);
    brush_.fill({left, top + line, left + line, bottom - line}, object.border_color);
    brush_.fill({right - line, top + line, right, bottom - line}, object.border_color);
  }

  /// Above the box, or inside it where the frame has no room.
  void draw_caption(const Object& object) const {
    const std::vector<std::string> lines = caption_of(object);
    const PixelArea box = area_of(object.box);
    if (box.left >= box.right || box.top >= box.bottom) return;
    const int line_height = (font::glyph_height + 2) * dot_;
    const int room = static_cast<int>(lines.size()) * line_height;
    int top = box.top >= room ? box.top - room : box.top;
    for (const std::string& glyphs : lines) {
      const int width = (static_cast<int>(glyphs.size()) * (font::glyph_width + 1) + 1) * dot_;
      const int left = std::max(0, std::min(box.left, width_ - width));
      brush_.fill({left, top, left + width, top + line_height}, object.border_color);
      write(glyphs, left + dot_, top + dot_,
            luminance_of(object.border_color) > 0.5F ? black_ink : white_ink);
      top += line_height;
    }
  }

 private:
  [[nodiscard]] PixelArea area_of(const Box& box) const {
    const auto edge = [](float position, int size) {
      return static_cast<int>(std::lround(std::fmin(std::fmax(position, 0.0F), static_cast<float>(size))));
    };
    return {edge(box.left, width_), edge(box.top, height_), edge(box.left + box.width, width_),
            edge(box.top + box.height, height_)};
  }

  void write(std::string_view glyphs, int left, int top, const Color& ink) const {
    for (const char glyph : glyphs) {
      for (int y = 0; y < font::glyph_height; ++y) {
        for (int x = 0; x < font::glyph_width; ++x) {
          if (!font::has_ink(glyph, x, y)) continue;
          brush_.fill({left + x * dot_, top + y * dot_, left + (x + 1) * dot_, top + (y + 1) * dot_}, ink);
        }
      }
      left += (font::glyph_width + 1) * dot_;
    }
  }

  Brush brush_;
  int width_;
  int height_;
  int dot_;
};

}  // namespace

void draw(const Frame& frame, const Findings& findings) {
  const Annotator annotator(frame);
  for (const Object& object : findings.objects) {
    if (!stands_for_frame(object)) annotator.draw_box(object);
  }
  for (const Object& object : findings.objects) annotator.draw_caption(object);
}

}  // namespace camshaft::video
