#include "media/lines.h"

#include <algorithm>

namespace camshaft::media {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view blanks = " \t\r\n";
constexpr std::string_view utf8_mark = "\xef\xbb\xbf";

void append_utf8(std::string& text, uint32_t character) {
  if (character < 0x80) {
    text += static_cast<char>(character);
    return;
  }
  const int trailing = character < 0x800 ? 1 : (character < 0x10000 ? 2 : 3);
  text += static_cast<char>(0xff80 >> trailing | character >> 6 * trailing);
  for (int k = trailing - 1; k >= 0; --k) text += static_cast<char>(0x80 | (character >> 6 * k & 0x3f));
}

/// PowerShell's `>` writes this.
std::string from_utf16(std::string_view content, bool big_endian) {
  const auto unit = [&](size_t at) {
    const auto byte = [&](size_t k) { return uint32_t{static_cast<unsigned char>(content[at + k])}; };
    return big_endian ? byte(0) << 8 | byte(1) : byte(1) << 8 | byte(0);
  };
  std::string text;
  for (size_t at = 0; at + 1 < content.size(); at += 2) {
    uint32_t character = unit(at);
    if ((character & 0xfc00) == 0xd800 && at + 3 < content.size()) {
      at += 2;
      character = 0x10000 + ((character & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, character);
  }
  return text;
}

std::string decoded_text(std::string_view content) {
  const bool big_endian = content.starts_with("\xfe\xff");
  std::string text =
      big_endian || content.starts_with("\xff\xfe") ? from_utf16(content, big_endian) : std::string(content);
  // A C program may write its string's end too, and DOS's `copy` adds a Ctrl-Z.
  if (const size_t last = text.find_last_not_of("\0\x1a"sv); last != std::string::npos) text.resize(last + 1);
  return text;
}

}  // namespace

bool is_text(std::string_view content) {
  constexpr size_t enough = 4096;
  return std::ranges::none_of(decoded_text(content.substr(0, enough)), [](char letter) {
    return static_cast<unsigned char>(letter) < ' ' && blanks.find(letter) == std::string_view::npos;
  });
}

std::vector<Line> lines_of(std::string_view content) {
  const std::string text = decoded_text(content);
  std::vector<Line> lines;
  std::string_view rest = text;
  for (size_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(std::min<size_t>(rest.starts_with("\r\n") ? 2 : 1, rest.size()));
    while (line.starts_with(utf8_mark)) line.remove_prefix(utf8_mark.size());  // Joined files have several.
    line = line.substr(0, line.find_last_not_of(blanks) + 1);
    if (!line.empty()) lines.push_back({number, std::string(line)});
  }
  return lines;
}

std::string from_latin1(std::string_view text) {
  std::string result;
  for (const char letter : text) append_utf8(result, static_cast<unsigned char>(letter));
  return result;
}

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

}  // namespace camshaft::media
