#include "command_line.h"

#include <algorithm>
#include <set>

#include "cli/text.h"
#include "flags.h"
#include "log.h"

namespace camshaft::camexec {
namespace {

using cli::bad_argument;

/// One word of the command line.
struct Given {
  std::string_view name;  // With its dashes.
  std::optional<std::string_view> value;
  const Flag* flag = nullptr;
  Treatment treatment = Treatment::refused;
};

Given look_up(std::string_view word) {
  const size_t equals = word.find('=');
  Given given = {.name = word.substr(0, equals)};
  if (equals != std::string_view::npos) given.value = word.substr(equals + 1);
  if (!given.name.starts_with("--")) return given;
  for (const FlagGroup& group : flag_groups()) {
    for (const Flag& flag : group.flags) {
      if (std::ranges::count(cli::split(flag.names, ' '), given.name.substr(2)) > 0)
        return {given.name, given.value, &flag, group.treatment};
    }
  }
  return given;
}

[[noreturn]] void refuse_as_unknown(const Given& given, std::string advice) {
  print_help();
  throw bad_argument("Unknown option: {} {}", given.name, given.value.value_or("")).hint(std::move(advice));
}

std::vector<Given> recognise(std::span<const std::string_view> words) {
  std::vector<Given> all;
  for (const std::string_view word : words) {
    const Given given = look_up(word);
    if (!word.starts_with('-')) refuse_as_unknown(given, "a value follows its flag after =, with no space");
    if (given.flag == nullptr) refuse_as_unknown(given, "the flags are listed above, and their case matters");
    if (given.treatment == Treatment::refused)
      throw bad_argument("{} is not supported: {}", given.name, given.flag->text);
    if (!given.flag->may_repeat && std::ranges::count(all, given.name, &Given::name) > 0)
      refuse_as_unknown(given, "this flag may be given only once");
    all.push_back(given);
  }
  return all;
}

void read_into(Settings& settings, const Given& given) {
  if (!given.value && !given.flag->form.empty())
    throw bad_argument("{} needs a value", given.name)
        .hint(fmt::format("write {}={}", given.name, given.flag->form));
  if (given.flag->read != nullptr)
    cli::at_place(std::string(given.name), [&] { given.flag->read(settings, given.value.value_or("")); });
}

void check_together(const Settings& settings) {
  if (settings.onnx.empty() && settings.load_engine.empty())
    throw bad_argument("there is no model").hint("give --onnx=FILE or --loadEngine=FILE");
  if (!settings.load_engine.empty() && !settings.save_engine.empty()) {
    throw bad_argument("--saveEngine and --loadEngine cannot be used together")
        .hint("to build an engine afresh from the model inside it, give it as --onnx");
  }
  if ((settings.int8 || settings.best) && settings.fp8)
    throw bad_argument("INT8 and FP8 cannot be used together").hint("leave out one or the other");
  for (int64_t expected = 0; const auto& [number, profile] : settings.profiles) {
    if (number != expected++) {
      throw bad_argument("profile {} is given shapes, but profile {} is not", number, expected - 1)
          .hint("number the profiles from 0, as in --profile=0 --optShapes=... --profile=1 --optShapes=...");
    }
  }
  if (settings.wants_dla && !settings.allows_gpu_fallback) {
    throw bad_argument("a DLA was asked for, and Camshaft does not use DLAs")
        .hint("add --allowGPUFallback to run the whole model on the GPU");
  }
}

void give_notices(std::span<const Given> all, const Settings& settings) {
  const bool loads = !settings.load_engine.empty();
  std::set<std::string_view> seen;
  for (const Given& given : all) {
    if (!seen.insert(given.name).second) continue;
    if (given.treatment == Treatment::ignored) {
      warn("{} has no effect: {}", given.name, given.flag->text);
    } else if (loads && (given.treatment == Treatment::honoured_in_builds || given.name == "--onnx")) {
      warn("{} has no effect: --loadEngine runs the engine as it was built", given.name);
    }
  }
  if (settings.wants_dla) warn("Camshaft does not use DLAs, so the whole model falls back to the GPU");
}

/// The flag's spellings, in lines that fit a terminal.
std::string usage_of(const Flag& flag) {
  constexpr size_t columns = 100;
  std::string lines;
  std::string line = " ";
  for (const std::string_view name : cli::split(flag.names, ' ')) {
    if (line.size() + name.size() > columns) lines += std::exchange(line, " ") + '\n';
    line += fmt::format(" --{}{}{}", name, flag.form.empty() ? "" : "=", flag.form);
  }
  return lines + line;
}

}  // namespace

bool asks_for_help(std::span<const std::string_view> words) {
  return words.empty() || std::ranges::count(words, "--help") > 0 || std::ranges::count(words, "-h") > 0;
}

void print_help() {
  constexpr size_t text_column = 38;
  fmt::print(
      "camexec builds and times Camshaft engines, from the command lines of NVIDIA's trtexec 8.2 to 11.\n\n"
      "  camexec --onnx=model.onnx --saveEngine=model.engine --fp16 --shapes=images:8x3x224x224\n"
      "  camexec --loadEngine=model.engine --loadInputs=images:x.bin --exportOutput=outputs.json\n");
  for (const FlagGroup& group : flag_groups()) {
    fmt::print("\n=== {} ===\n", group.title);
    for (const Flag& flag : group.flags) {
      std::string usage = usage_of(flag);
      if (usage.size() >= text_column) fmt::print("{}\n", std::exchange(usage, ""));
      fmt::print("{:<{}}{}\n", usage, text_column, flag.text);
    }
  }
  std::fflush(stdout);
}

Settings parse_command_line(std::span<const std::string_view> words) {
  const std::vector<Given> all = recognise(words);
  Settings settings;
  for (const Given& given : all) read_into(settings, given);
  check_together(settings);
  give_notices(all, settings);
  return settings;
}

}  // namespace camshaft::camexec
