#include "serve.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "text.h"

namespace camshaft::cli {
namespace {

/// Unlike `-m`, it imports nothing from the working folder, and explains a missing package.
constexpr const char* serve_script = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
try:
    import camshaft.serve.__main__
except ImportError as error:
    sys.exit(f"error: serving needs Camshaft's Python package, which {sys.executable} cannot import: {error}\n"
             "  hint: pip install 'camshaft[serve]'; or set CAMSHAFT_PYTHON to an interpreter that has it; or, in "
             "Camshaft's source tree, run: make serve-setup")
)";

/// In a build tree, puts the package that was built beside this program on Python's path.
std::string interpreter_for_serving() {
  std::error_code unknown;
  const auto build = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path().parent_path();
  const bool is_build_tree = std::filesystem::exists(build / "python/camshaft/__init__.py", unknown);
  if (is_build_tree) {
    const char* const others = std::getenv("PYTHONPATH");
    const std::string rest = others != nullptr && *others != '\0' ? fmt::format(":{}", others) : "";
    setenv("PYTHONPATH", ((build / "python").string() + rest).c_str(), 1);
  }
  if (const char* const chosen = std::getenv("CAMSHAFT_PYTHON"); chosen != nullptr && *chosen != '\0')
    return chosen;
  const std::filesystem::path own = build.parent_path() / ".venv/serve/bin/python3";
  return is_build_tree && std::filesystem::exists(own, unknown) ? own.string() : "python3";
}

}  // namespace

void hand_over_to_serve(std::span<const char* const> words) {
  const std::string python = interpreter_for_serving();
  std::vector<const char*> command = {python.c_str(), "-c", serve_script};
  command.insert(command.end(), words.begin(), words.end());
  command.push_back(nullptr);
  execvp(python.c_str(), const_cast<char* const*>(command.data()));
  const std::string reason = std::generic_category().message(errno);
  throw bad_file("serving needs Python, but {} cannot be started: {}", in_quotes(python), reason)
      .hint("set CAMSHAFT_PYTHON to an interpreter in which camshaft[serve] is installed");
}

}  // namespace camshaft::cli
