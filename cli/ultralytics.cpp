#include "ultralytics.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "text.h"

namespace camshaft::cli {
namespace {

constexpr auto keys_of_python_values = std::to_array<std::string_view>(
    {"args", "batch", "channels", "dla", "end2end", "imgsz", "kpt_names", "kpt_shape", "names", "stride"});

/// Takes the Python string at the start of `rest`, and gives it in JSON's spelling.
std::string take_python_string(std::string_view& rest) {
  const char quote = rest[0];
  std::string text = "\"";
  size_t at = 1;
  for (; at < rest.size() && rest[at] != quote; ++at) {
    const std::string_view pair = rest.substr(at, 2);
    if (pair == "\\'") {
      text += '\'';
    } else if (pair == "\\x") {
      text += "\\u00";
    } else if (pair[0] == '\\') {
      text += pair;
    } else {
      text += pair[0] == '"' ? "\\\"" : pair.substr(0, 1);
      continue;
    }
    ++at;
  }
  if (at < rest.size()) text += '"';
  rest.remove_prefix(std::min(at + 1, rest.size()));
  return text;
}

/// The same for a mark of punctuation, a number or a name.
std::string take_python_word(std::string_view& rest) {
  static const std::map<std::string_view, std::string_view> spellings = {
      {"True", "true"}, {"False", "false"}, {"None", "null"}, {"(", "["}, {")", "]"}};
  const std::string_view word = rest.substr(0, std::max<size_t>(rest.find_first_of(" ,:()[]{}'\""), 1));
  rest.remove_prefix(word.size());
  if (rest.starts_with(':')) return fmt::format("\"{}\"", word);  // JSON's keys are strings.
  const auto spelling = spellings.find(word);
  return std::string(spelling != spellings.end() ? spelling->second : word);
}

/// What has no JSON stays text, which Ultralytics evaluates as it does an ONNX model's.
nlohmann::ordered_json python_value(const std::string& literal) {
  constexpr ptrdiff_t most_nested = 8;  // Printing JSON is recursive.
  std::string json;
  ptrdiff_t depth = 0;
  for (std::string_view rest = literal; !rest.empty();) {
    const std::string word =
        rest[0] == '\'' || rest[0] == '"' ? take_python_string(rest) : take_python_word(rest);
    if (word == "[" || word == "{") ++depth;
    if (word == "]" || word == "}") --depth;
    if (depth > most_nested) return literal;
    json += word;
  }
  const auto value = nlohmann::ordered_json::parse(json, nullptr, false);
  return value.is_discarded() ? nlohmann::ordered_json(literal) : value;
}

}  // namespace

std::string ultralytics_header(const std::map<std::string, std::string>& metadata) {
  auto header = nlohmann::ordered_json::object();
  for (const auto& [key, text] : metadata) {
    const bool is_value = std::ranges::count(keys_of_python_values, key) > 0;
    header[key] = is_value ? python_value(text) : nlohmann::ordered_json(text);
  }
  return header.dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace camshaft::cli
