// The commands. Each prints its results to stdout, and throws `Error` when it cannot finish.
#pragma once

#include "arguments.h"
#include "console.h"

namespace camshaft::cli {

ExitStatus build_command(const Arguments& arguments, Console& console);
ExitStatus run_command(const Arguments& arguments, Console& console);
ExitStatus bench_command(const Arguments& arguments, Console& console);
ExitStatus check_command(const Arguments& arguments, Console& console);
ExitStatus inspect_command(const Arguments& arguments, Console& console);
ExitStatus sanitize_command(const Arguments& arguments, Console& console);
ExitStatus detect_command(const Arguments& arguments, Console& console);

}  // namespace camshaft::cli
