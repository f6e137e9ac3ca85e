#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <variant>

#include "camshaft/error.h"
#include "commands.h"
#include "serve.h"

namespace camshaft::cli {
namespace {

ExitStatus dispatch(const Arguments& arguments) {
  Console console(arguments.verbosity);
  switch (arguments.command) {
    case Command::build: return build_command(arguments, console);
    case Command::run: return run_command(arguments, console);
    case Command::bench: return bench_command(arguments, console);
    case Command::check: return check_command(arguments, console);
    case Command::inspect: return inspect_command(arguments, console);
    case Command::sanitize: return sanitize_command(arguments, console);
    case Command::detect: return detect_command(arguments, console);
  }
  return ExitStatus::wrong_usage;
}

ExitStatus fail(const char* message) {
  std::fprintf(stderr, "error: %s\n", message);
  return ExitStatus::failure;
}

ExitStatus execute(int count, const char* const* words) {
  try {
    if (count > 1 && std::string_view(words[1]) == "serve") hand_over_to_serve({words + 2, words + count});
    const auto parsed = parse_arguments(count, words);
    const auto* const arguments = std::get_if<Arguments>(&parsed);
    const ExitStatus status = arguments != nullptr ? dispatch(*arguments) : std::get<ExitStatus>(parsed);
    return std::fflush(stdout) == 0 ? status : fail("cannot write the results to stdout");
  } catch (const std::bad_alloc&) {
    return fail("out of host memory");
  } catch (const std::exception& error) {
    if (!was_interrupted()) return fail(error.what());
    std::fputs("interrupted: no engine file was written or changed\n", stderr);
    return ExitStatus::failure;
  }
}

}  // namespace
}  // namespace camshaft::cli

int main(int count, char** words) {
  const camshaft::cli::ExitStatus status = camshaft::cli::execute(count, words);
  // Ending by the signal tells a calling script to stop too.
  if (camshaft::cli::was_interrupted()) std::raise(SIGINT);
  return static_cast<int>(status);
}
