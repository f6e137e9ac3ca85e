#include "log.h"

#include <array>
#include <cstdio>
#include <ctime>

#include "cli/text.h"

namespace camshaft::camexec {
namespace {

std::string time_stamp() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%m/%d/%Y-%H:%M:%S", &local)};
}

}  // namespace

void write_log(Level level, std::string_view text) {
  const std::string stamp = time_stamp();
  std::string lines;
  for (const std::string_view line : cli::split(text, '\n'))
    lines += fmt::format("[{}] [{}] {}\n", stamp, static_cast<char>(level), cli::printable(line));
  std::FILE* const file = level == Level::verbose || level == Level::info ? stdout : stderr;
  std::fwrite(lines.data(), 1, lines.size(), file);
  std::fflush(file);  // Scripts send both to one file, and expect the order kept.
}

std::string with_own_flags(std::string message) {
  constexpr auto spellings = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"--shape range", "range of --minShapes and --maxShapes"},
      {"--shape", "--shapes"},
      {"--precision fp16", "--fp16"},
      {"--precision", "precision"},
      {"--memory ", "--memory="},
      {"--calib FOLDER", "--calib=FOLDER"},
      {"build an engine from it first, or use open(), which takes either", "give it as --onnx"},
      {"--plugin", "--plugins"},
  });
  for (const auto& [theirs, ours] : spellings) {
    for (size_t at = message.find(theirs); at != std::string::npos; at = message.find(theirs, at + 1)) {
      if (message.compare(at, ours.size(), ours) != 0) message.replace(at, theirs.size(), ours);
    }
  }
  return message;
}

}  // namespace camshaft::camexec
