#pragma once

#include <span>
#include <string_view>

#include "settings.h"

namespace camshaft::camexec {

bool asks_for_help(std::span<const std::string_view> words);
void print_help();

/// Reads the words after the program's name, with a notice for each flag that will have no effect.
Settings parse_command_line(std::span<const std::string_view> words);

}  // namespace camshaft::camexec
