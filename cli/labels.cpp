#include "labels.h"

#include <optional>

#include "camshaft/media.h"
#include "files.h"
#include "text.h"

namespace camshaft::cli {
namespace {

char label_separator(std::string_view text) {
  for (const char line_end : {'\n', '\r'}) {
    if (text.find(line_end) != std::string_view::npos) return line_end;
  }
  return ';';
}

}  // namespace

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  const std::optional<std::string> text = decode_text(read_file(path));
  if (!text || text->find('\0') != std::string::npos)
    throw bad_file("this is not text")
        .within(printable(path.string()))
        .hint("give one class name a line, in UTF-8");
  std::vector<std::string> labels;
  for (const std::string_view line : split(*text, label_separator(trim(*text)))) {
    if (!trim(line).empty()) labels.emplace_back(trim(line));
  }
  if (labels.empty()) throw bad_file("the file holds no class names").within(printable(path.string()));
  return labels;
}

}  // namespace camshaft::cli
