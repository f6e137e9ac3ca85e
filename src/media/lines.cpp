#include "media/lines.h"

#include <iconv.h>

#include <algorithm>

#include "camshaft/media.h"

namespace camshaft::media {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view blanks = " \t\r\n";
constexpr std::string_view utf8_mark = "\xef\xbb\xbf";

std::optional<std::string> to_utf8(std::string_view content, const char* encoding) {
  std::string text(content);
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string result(3 * text.size(), '\0');
  char* from = text.data();
  char* to = result.data();
  size_t unread = text.size();
  size_t room = result.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) return std::nullopt;
  result.resize(result.size() - room);
  return result;
}

/// PowerShell's `>` writes this.
bool is_utf16(std::string_view content) {
  return content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff");
}

/// Paths and tensors' names need not be UTF-8, so single bytes stay as they are.
std::string narrowed_text(std::string_view content) {
  std::string text = (is_utf16(content) ? decode_text(content) : std::nullopt).value_or(std::string(content));
  // A C program may write its string's end too, and DOS's `copy` adds a Ctrl-Z.
  if (const size_t last = text.find_last_not_of("\0\x1a"sv); last != std::string::npos) text.resize(last + 1);
  return text;
}

}  // namespace

bool is_text(std::string_view content) {
  constexpr size_t enough = 4096;
  return std::ranges::none_of(
      narrowed_text(is_utf16(content) ? content : content.substr(0, enough)), [](char letter) {
        return static_cast<unsigned char>(letter) < ' ' && blanks.find(letter) == std::string_view::npos;
      });
}

std::vector<Line> lines_of(std::string_view content) {
  const std::string text = narrowed_text(content);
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

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

}  // namespace camshaft::media

std::optional<std::string> camshaft::decode_text(std::string_view content) {
  using media::to_utf8;
  if (media::is_utf16(content)) return to_utf8(content, "UTF-16");
  if (content.starts_with(media::utf8_mark)) return to_utf8(content.substr(media::utf8_mark.size()), "UTF-8");
  if (auto text = to_utf8(content, "UTF-8")) return text;
  return to_utf8(content, "WINDOWS-1252");
}
