#include "video/setting.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "media/lines.h"

namespace camshaft::video {
namespace {

/// Without the blanks, final semicolons and quotes that people put around a value.
std::string_view bare(std::string_view value) {
  value = media::trimmed(value.substr(0, value.find_last_not_of("; \t") + 1));
  const bool is_quoted =
      value.size() >= 2 && (value[0] == '"' || value[0] == '\'') && value.back() == value[0];
  return is_quoted ? value.substr(1, value.size() - 2) : value;
}

template <class T>
std::optional<T> whole_text_as(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T value = 0;
  const auto [stop, failure] = std::from_chars(text.begin(), text.end(), value);
  return failure == std::errc() && stop == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

Setting::Setting(std::string key, std::string_view value, const std::string& line,
                 std::filesystem::path folder)
    : key_(std::move(key)),
      value_(bare(value)),
      place_(fmt::format("{}, key {}", line, in_quotes(key_))),
      folder_(std::move(folder)) {}

int Setting::integer(int least, int most) const {
  const std::optional<int> value = whole_text_as<int>(value_);
  if (value && *value >= least && *value <= most) return *value;
  throw refusal(most == unbounded ? fmt::format("a whole number of {} or more", least)
                                  : fmt::format("a whole number from {} to {}", least, most));
}

float Setting::number() const {
  const std::optional<double> value = whole_text_as<double>(value_);
  if (value && std::abs(*value) <= std::numeric_limits<float>::max()) return static_cast<float>(*value);
  throw refusal("a number").hint("write it with a decimal point, as in 0.25, and separate several with ;");
}

float Setting::fraction() const {
  const float value = number();
  if (value < 0 || value > 1) throw refusal("a number from 0 to 1");
  return value;
}

bool Setting::flag() const {
  if (value_ == "1" || value_ == "true" || value_ == "True" || value_ == "TRUE") return true;
  if (value_ == "0" || value_ == "false" || value_ == "False" || value_ == "FALSE") return false;
  throw refusal("0 or 1");
}

int Setting::choice(const std::vector<std::string_view>& meanings) const {
  const std::optional<size_t> value = whole_text_as<size_t>(value_);
  if (value && *value < meanings.size() && !meanings[*value].empty()) return static_cast<int>(*value);
  std::vector<std::string> choices;
  for (size_t k = 0; k < meanings.size(); ++k) {
    if (!meanings[k].empty()) choices.push_back(fmt::format("{} ({})", k, meanings[k]));
  }
  throw refusal("one of " + join(choices, ", "));
}

std::filesystem::path Setting::path() const { return value_.empty() ? "" : folder_ / value_; }

std::vector<Setting> Setting::items() const {
  std::vector<Setting> items;
  for (std::string& field : fields_of(value_)) items.emplace_back(*this).value_ = std::move(field);
  return items;
}

std::vector<int> Setting::integers(int least) const {
  std::vector<int> values;
  for (const Setting& item : items()) values.push_back(item.integer(least));
  return values;
}

std::vector<float> Setting::numbers() const {
  std::vector<float> values;
  for (const Setting& item : items()) values.push_back(item.number());
  return values;
}

Error Setting::refusal(std::string_view expected) const {
  return argument_error("expected {}, but found {}", expected, value_.empty() ? "nothing" : in_quotes(value_))
      .within(place_);
}

std::vector<std::string> fields_of(std::string_view text) {
  std::vector<std::string> fields;
  while (!media::trimmed(text).empty()) {
    const std::string_view field = text.substr(0, text.find(';'));
    fields.emplace_back(media::trimmed(field));
    text.remove_prefix(std::min(field.size() + 1, text.size()));
  }
  return fields;
}

std::string place_of(const Config& config, const std::string& key) {
  const auto found = config.places.find(key);
  return found != config.places.end() ? found->second : config.path.string();
}

}  // namespace camshaft::video
