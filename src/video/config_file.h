// The two spellings of a config file, read into one form.
#pragma once

#include "video/setting.h"

namespace camshaft::video {

struct Group {
  std::string name;
  std::string place;  // The file and line.
  std::vector<Setting> settings;
};

/// Reads YAML if the name ends in .yml or .yaml, and otherwise a key file. A group may come more than once.
std::vector<Group> read_groups(const std::filesystem::path& path);

}  // namespace camshaft::video
