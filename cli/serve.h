// `camshaft serve`, which is written in Python.
#pragma once

#include <span>

namespace camshaft::cli {

/// Replaces this process with the Python package's command, given the words after "serve". Throws if there is
/// no interpreter.
[[noreturn]] void hand_over_to_serve(std::span<const char* const> words);

}  // namespace camshaft::cli
