#pragma once

#include <filesystem>
#include <limits>
#include <string>
#include <vector>

#include "base/error.h"
#include "camshaft/video.h"

namespace camshaft::video {

/// One key of a config, with ways to read its value. Each throws an error that says where the key is.
class Setting {
 public:
  static constexpr int unbounded = std::numeric_limits<int>::max();

  /// `line` says where it stands, and `folder` where its relative paths start.
  Setting(std::string key, std::string_view value, const std::string& line, std::filesystem::path folder);

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] const std::string& text() const { return value_; }
  /// The file, line and key.
  [[nodiscard]] const std::string& place() const { return place_; }

  [[nodiscard]] int integer(int least, int most = unbounded) const;
  [[nodiscard]] float number() const;
  [[nodiscard]] float fraction() const;
  [[nodiscard]] bool flag() const;
  /// The position of the value among `meanings`, which are numbered from 0.
  [[nodiscard]] int choice(const std::vector<std::string_view>& meanings) const;
  [[nodiscard]] std::filesystem::path path() const;

  /// The parts between semicolons.
  [[nodiscard]] std::vector<Setting> items() const;
  [[nodiscard]] std::vector<int> integers(int least) const;
  [[nodiscard]] std::vector<float> numbers() const;

  /// Says that the value is not what is `expected`, such as "a number".
  [[nodiscard]] Error refusal(std::string_view expected) const;

 private:
  std::string key_;
  std::string value_;
  std::string place_;
  std::filesystem::path folder_;
};

/// The parts of `text` between semicolons, trimmed. A semicolon at the end starts no part.
std::vector<std::string> fields_of(std::string_view text);

/// Where a key of the `property` group was set, for a fault that shows only beside the model.
std::string place_of(const Config& config, const std::string& key);

}  // namespace camshaft::video
