// Every flag of trtexec 8.2 to 11.1, and what camexec makes of it.
#pragma once

#include <span>
#include <string_view>

#include "settings.h"

namespace camshaft::camexec {

struct Flag {
  std::string_view names;  ///< Without their dashes, and with spaces between them.
  std::string_view form;   ///< Of its value, for the help. Empty for a switch, which ignores any value.
  std::string_view text;   ///< What it does or, if it is not honoured, why not.
  void (*read)(Settings&, std::string_view value) = nullptr;
  bool may_repeat = false;
};

enum class Treatment : uint8_t { honoured, honoured_in_builds, ignored, refused };

struct FlagGroup {
  std::string_view title;
  Treatment treatment;
  std::span<const Flag> flags;
};

std::span<const FlagGroup> flag_groups();

}  // namespace camshaft::camexec
