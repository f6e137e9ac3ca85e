#include "arguments.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <map>

#include "camshaft/engine.h"
#include "text.h"

namespace camshaft::cli {
namespace {

constexpr std::string_view overview_examples = R"(
  camshaft build model.onnx -o model.engine --precision fp16
  camshaft run model.engine --input photo.jpg --output results
  camshaft bench model.engine

MODEL is an ONNX file or an engine. `camshaft COMMAND --help` lists a command's options.)";

constexpr std::string_view build_examples = R"(
  camshaft build model.onnx -o model.engine --precision fp16
  camshaft build model.onnx -o model.engine --shape images=1x3x640x640
  camshaft build model.onnx -o model.engine --shape images=1..8..32x3x224x224
  camshaft build yolo.onnx -o yolo.engine --precision int8 --calib pictures --resize letterbox
  camshaft build bert.onnx -o bert.engine --precision int8 --calib samples.npz --max-error 0.02
  camshaft build model.onnx -o model.engine --precision int8 --calib calib.table --layer-precision '/head/*=fp16')";

constexpr std::string_view run_examples = R"(
  camshaft run model.engine --input x.npy --output results
  camshaft run bert.onnx --input input_ids=ids.npy --input attention_mask=mask.npy --output results
  camshaft run yolo.engine --input street.jpg --resize letterbox --output results
  camshaft run resnet.engine --input cat.jpg --resize crop --labels classes.txt \
      --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --output results

With no --input, the model runs on seeded random data.)";

constexpr std::string_view bench_examples = R"(
  camshaft bench model.engine
  camshaft bench model.onnx --precision fp16 --shape images=32x3x224x224 --json
  camshaft bench model.engine --profile --trace trace.json
  camshaft bench model.onnx --precision int8

Without --calib, INT8 and FP8 are timed with invented scales.)";

constexpr std::string_view check_examples = R"(
  camshaft check model.onnx --precision fp16
  camshaft check model.engine --input photo.jpg
  camshaft check model.onnx --precision fp16 --input x.npy --reduce small.onnx
  camshaft check model.onnx --data test_data_set_0 --data test_data_set_1

If an output fails, check names the first step at fault, and tries options until some cure it.)";

constexpr std::string_view sanitize_examples = R"(
  camshaft sanitize model.onnx -o clean.onnx
  camshaft sanitize model.onnx -o fixed.onnx --shape images=1x3x640x640
  camshaft sanitize model.onnx -o part.onnx --from /stem/Relu_output_0 --to /neck/Add_output_0)";

constexpr std::string_view inspect_examples = R"(
  camshaft inspect model.engine
  camshaft inspect model.engine --html model.html
  camshaft inspect model.onnx --architecture sm_90a --precision fp16 --json)";

constexpr std::string_view detect_examples = R"(
  camshaft detect --config yolov8.txt street.jpg park.png
  camshaft detect --config yolov8.txt --config classifier.yml north.mp4 south.mp4 --annotate out > results.jsonl

It prints a line of JSON for each frame.)";

std::string examples(std::string_view lines) { return fmt::format("Examples:{}", lines); }

/// A finite number, which may be written as a fraction such as 1/255.
double parse_number(std::string_view text) {
  const auto plain = [](std::string_view digits) {
    double value = 0;
    const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), value);
    return fault == std::errc() && end == digits.end() ? value : NAN;
  };
  const std::vector<std::string_view> parts = split(text, '/');
  const double value = parts.size() == 2 ? plain(trim(parts[0])) / plain(trim(parts[1])) : plain(trim(text));
  if (!std::isfinite(value)) throw bad_argument("{} is not a number", in_quotes(text));
  return value;
}

double parse_number_within(std::string_view text, double least, double most) {
  const double value = parse_number(text);
  if (value < least || value > most) throw bad_argument("{} is not between {} and {}", text, least, most);
  return value;
}

std::vector<double> parse_per_channel(std::string_view text) {
  std::vector<double> values;
  for (const std::string_view part : split(text, ',')) values.push_back(parse_number(part));
  if (values.size() != 1 && values.size() != 3)
    throw bad_argument("needs one number or three, but {} has {}", in_quotes(text), values.size());
  return values;
}

template <class T>
T parse_choice(const std::string& text, const std::map<std::string, T>& choices) {
  if (const auto found = choices.find(text); found != choices.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  throw bad_argument("{} is not one of {}", in_quotes(text), fmt::join(names, ", "));
}

std::string parse_device(const std::string& text) {
  const bool numbered = text.starts_with("cuda:") && text.size() > 5 &&
                        text.find_first_not_of("0123456789", 5) == std::string::npos;
  if (numbered || text == "auto" || text == "cpu" || text == "cuda") return text;
  throw bad_argument("{} is not one of auto, cpu, cuda, cuda:N", in_quotes(text));
}

/// Names may hold any character but sizes hold no "=", so the last one divides them.
ShapeArgument parse_shape(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals != std::string::npos)
    return {text.substr(0, equals), ShapeRange::parse(text.substr(equals + 1))};
  if (text.find(':') != std::string::npos) {
    throw bad_argument("{} has no \"=\"", in_quotes(text))
        .hint("write NAME=1x3x224x224, with one --shape for each input");
  }
  return {std::nullopt, ShapeRange::parse(text)};
}

/// A command, or one heading of its help.
class OptionGroup {
 public:
  OptionGroup(CLI::App& command, std::string heading) : command_(command), heading_(std::move(heading)) {}

  /// `take` gets each value in turn, and throws `Error` for a bad one.
  CLI::Option* option(const std::string& name, const std::string& value, const std::string& help,
                      const std::function<void(const std::string&)>& take) {
    const auto take_all = [name, take](const CLI::results_t& texts) {
      try {
        for (const std::string& text : texts) take(text);
      } catch (const Error& error) {
        throw CLI::ValidationError(name, error.what());
      }
      return true;
    };
    return command_.add_option(name, take_all, help)->type_name(value)->group(heading_);
  }

  CLI::Option* repeated(const std::string& name, const std::string& value, const std::string& help,
                        const std::function<void(const std::string&)>& take) {
    return option(name, value, help, take)->take_all();
  }

  CLI::Option* path(const std::string& name, const std::string& value, const std::string& help,
                    std::filesystem::path& target) {
    return option(name, value, help, [&target](const std::string& text) {
      if (text.empty()) throw bad_argument("the path is empty");
      target = text;
    });
  }

  CLI::Option* flag(const std::string& name, const std::string& help, const std::function<void()>& act) {
    return command_.add_flag_callback(name, act, help)->group(heading_);
  }

 private:
  CLI::App& command_;
  std::string heading_;
};

void add_plugin_option(OptionGroup& group, Options& options) {
  group.repeated("--plugin", "LIBRARY", "A shared library that provides operators; repeat for more",
                 [&](const std::string& text) { options.plugins.emplace_back(text); });
}

void add_engine_options(CLI::App& command, Arguments& arguments) {
  Options& options = arguments.options;
  OptionGroup group(command, "Engine");
  group.option("--device", "DEVICE", "auto (the GPU if there is one), cpu, cuda or cuda:N",
               [&](const std::string& text) { options.device = parse_device(text); });
  group.option("--precision", "PRECISION", "fp32 (the default), tf32, fp16, bf16, int8 or fp8",
               [&](const std::string& text) { options.precision = parse_precision(text); });
  group.repeated("--shape", "NAME=SIZES", "An input's sizes: 1x3x224x224, or least..usual..most for an axis",
                 [&](const std::string& text) { arguments.shapes.push_back(parse_shape(text)); });
  group.option("--memory", "BYTES",
               "The most to allocate, building and running, such as 512MiB; what is free by default",
               [&](const std::string& text) { options.memory = parse_bytes(text); });
  command
      .add_option("--threads", options.threads,
                  "Threads for the CPU and for compiling; one a core by default")
      ->check(CLI::Range(0, 4096).description(""))
      ->type_name("N")
      ->group("Engine");
  add_plugin_option(group, options);
  group.option("--kernels", "FAMILY", "The newest GPU kernels to use: wgmma, mma or plain",
               [&](const std::string& text) { options.newest_kernels = parse_kernel_family(text); });
  group.option("--architecture", "sm_NN",
               "Preview a GPU that is not here, such as sm_87; a real one plans again",
               [&](const std::string& text) { options.architecture = text; });
  CLI::Option* const cache =
      group.option("--cache", "DIR", "Where to keep timings and kernels between builds",
                   [&](const std::string& text) { options.cache_directory = text; });
  group.flag("--no-cache", "Read and write no cache", [&] { options.cache_directory = ""; })->excludes(cache);
}

void add_quantization_options(CLI::App& command, Options& options) {
  Calibration& calibration = options.calibration;
  OptionGroup group(command, "INT8 and FP8");
  group.path("--calib", "PATH", "A folder or a list of pictures, .npy or .npz files; or a calibration cache",
             calibration.source);
  group.path("--calib-cache", "FILE", "Read if it suits the model and the data, and written otherwise",
             calibration.cache);
  group.option("--calib-method", "METHOD", "How ranges are chosen: minmax, entropy, percentile or mse",
               [&](const std::string& text) { calibration.method = parse_calibration_method(text); });
  group.option("--percentile", "P", "Choose ranges that hold this share of the values; 99.99 by default",
               [&](const std::string& text) {
                 calibration.percentile = parse_number_within(text, 50, 100);
                 if (!calibration.method) calibration.method = CalibrationMethod::percentile;
               });
  group.option("--max-error", "E", "Lift the fewest layers out of 8 bits to keep the relative error under E",
               [&](const std::string& text) {
                 options.max_error = parse_number(text);
                 if (*options.max_error <= 0) throw bad_argument("{} is not above 0", text);
               });
  group.repeated(
      "--layer-precision", "PATTERN=TYPE", "The precision of nodes by name, in which * is any text",
      [&](const std::string& text) { options.layer_precisions.push_back(LayerPrecision::parse(text)); });
}

void add_message_options(CLI::App& command, Arguments& arguments) {
  OptionGroup group(command, "Messages");
  CLI::Option* const verbose =
      group.flag("-v,--verbose", "Log every decision", [&] { arguments.verbosity = Verbosity::verbose; });
  group.flag("-q,--quiet", "Log only warnings and errors", [&] { arguments.verbosity = Verbosity::quiet; })
      ->excludes(verbose);
}

void add_picture_options(CLI::App& command, Preprocessing& picture) {
  OptionGroup group(command, "Pictures, as (pixel * scale - mean) / std");
  group.option(
      "--resize", "MODE", "stretch (the default), crop (the centre) or letterbox",
      [&](const std::string& text) {
        picture.resize = parse_choice<Resize>(
            text, {{"stretch", Resize::stretch}, {"crop", Resize::crop}, {"letterbox", Resize::letterbox}});
      });
  group.option("--pad", "LEVEL", "The grey of a letterbox's bars, 0 to 255; 114 by default",
               [&](const std::string& text) { picture.pad = parse_number_within(text, 0, 255); });
  group.option("--channel-order", "ORDER", "rgb (the default) or bgr", [&](const std::string& text) {
    picture.order =
        parse_choice<ChannelOrder>(text, {{"rgb", ChannelOrder::rgb}, {"bgr", ChannelOrder::bgr}});
  });
  group.option("--scale", "X", "1/255 by default",
               [&](const std::string& text) { picture.scale = parse_number(text); });
  group.option("--mean", "X[,X,X]", "In the model's channel order; 0 by default",
               [&](const std::string& text) { picture.mean = parse_per_channel(text); });
  group.option("--std", "X[,X,X]", "In the model's channel order; 1 by default",
               [&](const std::string& text) {
                 picture.deviation = parse_per_channel(text);
                 if (std::ranges::count(picture.deviation, 0.0) > 0) throw bad_argument("cannot divide by 0");
               });
}

/// Declares the commands and their options, which fill in one `Arguments`.
class Grammar {
 public:
  Grammar(CLI::App& app, Arguments& arguments) : app_(app), arguments_(arguments) {
    add_build();
    add_run();
    add_bench();
    add_check();
    add_inspect();
    add_sanitize();
    add_detect();
    // Only listed: its words never come here.
    app.add_subcommand("serve", "Serve a model over HTTP, on Ray Serve")->group("Commands");
  }

 private:
  void add_build() {
    CLI::App& command =
        add_command(Command::build, "build", "Compile a model into an engine file", build_examples);
    own(command).path("-o,--output", "FILE", "The engine file to write", arguments_.output)->required();
    own(command).flag("--ultralytics",
                      "Put the model's metadata in front, as the header that Ultralytics reads",
                      [this] { arguments_.ultralytics = true; });
  }

  void add_run() {
    CLI::App& command =
        add_command(Command::run, "run", "Run a model once and save its outputs", run_examples);
    add_inputs(command);
    own(command)
        .path("-o,--output", "DIR", "The folder for output_0.npy, output_1.npy...", arguments_.output)
        ->required();
    own(command).path("--labels", "FILE", "Class names for the summary, one a line", arguments_.labels);
  }

  void add_bench() {
    CLI::App& command = add_command(Command::bench, "bench", "Time a model", bench_examples);
    add_inputs(command);
    own(command).option(
        "--seconds", "X", "How long to measure for; 1 by default",
        [this](const std::string& text) { arguments_.seconds = parse_number_within(text, 0, 86400); });
    own(command).flag("--profile", "Also list the steps, slowest first, with their rates and floors",
                      [this] { arguments_.profile = true; });
    own(command).path("--trace", "FILE", "Write the steps' times as a Chrome trace", arguments_.trace);
    own(command).flag("--device-data", "Hold the inputs and outputs on the GPU, beyond --memory",
                      [this] { arguments_.device_data = true; });
    add_json(command);
  }

  void add_check() {
    CLI::App& command =
        add_command(Command::check, "check", "Compare a model's outputs with saved ones or the reference",
                    check_examples);
    CLI::Option* const inputs = add_inputs(command);
    own(command)
        .repeated("--data", "DIR", "A folder of input_K.pb and output_K.pb; repeat for more",
                  [this](const std::string& text) { arguments_.data.emplace_back(text); })
        ->excludes(inputs);
    own(command).option(
        "--tolerance", "X",
        "The largest relative error; by default 1e-4 in FP32, 5e-3 in FP16 and 0.1 if calibrated",
        [this](const std::string& text) { arguments_.tolerance = parse_number_within(text, 0, 1); });
    own(command).path("--reduce", "FILE",
                      "Write the smallest ONNX model that still fails, and its inputs beside it",
                      arguments_.reduced);
    own(command).flag("--no-diagnosis", "Compare the outputs only; look for no step at fault and no cure",
                      [this] { arguments_.diagnoses = false; });
    add_json(command);
  }

  void add_inspect() {
    CLI::App& command = add_command(Command::inspect, "inspect", "List a model's inputs, outputs and steps",
                                    inspect_examples);
    own(command).path("--html", "FILE", "Write a page with the graph, the steps' times and the memory",
                      arguments_.html);
    add_json(command);
  }

  void add_sanitize() {
    CLI::App& command =
        add_plain_command(Command::sanitize, "sanitize",
                          "Fold constants, fix shapes or cut out a part, as ONNX", sanitize_examples);
    Surgery& surgery = arguments_.surgery;
    OptionGroup group = own(command);
    group.path("-o,--output", "FILE", "The ONNX file to write", arguments_.output)->required();
    group.repeated("--shape", "NAME=SIZES", "Fix an input's open sizes, as in 1x3x224x224",
                   [this](const std::string& text) { arguments_.shapes.push_back(parse_shape(text)); });
    group.repeated("--from", "TENSOR", "Begin at this tensor, which becomes an input; repeat for more",
                   [&](const std::string& text) { surgery.from.push_back(text); });
    group.repeated("--to", "TENSOR", "End at this tensor, which becomes an output; repeat for more",
                   [&](const std::string& text) { surgery.to.push_back(text); });
    group.flag("--no-fold", "Leave what is constant as nodes", [&] { surgery.folds_constants = false; });
    add_plugin_option(group, arguments_.options);
    add_message_options(command, arguments_);
  }

  void add_detect() {
    CLI::App& command =
        add_bare_command(Command::detect, "detect", "Run DeepStream's nvinfer configs on pictures and videos",
                         detect_examples);
    OptionGroup group = own(command);
    group
        .repeated("SOURCE", "", "JPEG and PNG pictures, and video files",
                  [this](const std::string& text) { arguments_.sources.emplace_back(text); })
        ->expected(1, -1)
        ->allow_extra_args()
        ->required();
    group
        .repeated("-c,--config", "FILE", "An nvinfer config; repeat it for each further stage",
                  [this](const std::string& text) { arguments_.configs.emplace_back(text); })
        ->required();
    group.path("--annotate", "DIR", "The folder for copies of the sources with boxes and labels",
               arguments_.output);
    add_engine_options(command, arguments_);
    // The configs decide the first two, and a preview cannot run.
    for (const char* name : {"--precision", "--shape", "--architecture"})
      command.remove_option(command.get_option(name));
    add_message_options(command, arguments_);
  }

  CLI::App& add_bare_command(Command which, const std::string& name, const std::string& summary,
                             std::string_view usage) {
    CLI::App& command = *app_.add_subcommand(name, summary)->group("Commands")->footer(examples(usage));
    command.callback([this, which] { arguments_.command = which; });
    return command;
  }

  /// One that takes a model.
  CLI::App& add_plain_command(Command which, const std::string& name, const std::string& summary,
                              std::string_view usage) {
    CLI::App& command = add_bare_command(which, name, summary, usage);
    own(command).path("MODEL", "", "An ONNX file or an engine", arguments_.model)->required();
    return command;
  }

  /// One that makes an engine of its model.
  CLI::App& add_command(Command which, const std::string& name, const std::string& summary,
                        std::string_view usage) {
    CLI::App& command = add_plain_command(which, name, summary, usage);
    add_engine_options(command, arguments_);
    add_quantization_options(command, arguments_.options);
    add_picture_options(command, arguments_.options.calibration.pictures);
    add_message_options(command, arguments_);
    return command;
  }

  CLI::Option* add_inputs(CLI::App& command) {
    return own(command).repeated("-i,--input", "[NAME=]FILE",
                                 "A .npy, .pb, JPEG, PNG or raw file; repeat for each input",
                                 [this](const std::string& text) { arguments_.inputs.push_back(text); });
  }

  void add_json(CLI::App& command) {
    own(command).flag("--json", "Print JSON", [this] { arguments_.json = true; });
  }

  static OptionGroup own(CLI::App& command) { return {command, "Options"}; }

  CLI::App& app_;
  Arguments& arguments_;
};

ExitStatus complain(const CLI::App& app, std::string_view complaint) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  fmt::print(stderr, "error: {}\nSee `camshaft {}--help`.\n", complaint,
             chosen.empty() ? "" : chosen.front()->get_name() + " ");
  return ExitStatus::wrong_usage;
}

}  // namespace

std::variant<Arguments, ExitStatus> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("Camshaft compiles an ONNX model into an engine tuned for your GPU or CPU, and runs it.",
               "camshaft");
  app.set_version_flag("--version", fmt::format("camshaft {}", version()));
  app.footer(examples(overview_examples))->require_subcommand(1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  const Grammar grammar(app, arguments);
  if (count < 2) {
    fmt::print(stderr, "{}", app.help());
    return ExitStatus::wrong_usage;
  }
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitStatus::success;
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) return complain(app, error.what());
    return complain(
        app,
        fmt::format(
            "{} is not a command: begin with build, run, bench, check, inspect, sanitize, detect or serve",
            in_quotes(words[1])));
  }
  return arguments;
}

}  // namespace camshaft::cli
