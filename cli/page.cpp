#include "page.h"

namespace camshaft::cli {

std::string page_with(std::string_view report) {
  constexpr std::string_view slot = "@REPORT@";
  const std::string_view blank = page_template();
  const size_t start = blank.find(slot);
  std::string page(blank.substr(0, start));
  // JSON has "<" only in strings. Without it, no name can end the script element or begin a comment.
  for (const char& character : report) page += character == '<' ? "\\u003c" : std::string_view(&character, 1);
  return page += blank.substr(start + slot.size());
}

}  // namespace camshaft::cli
