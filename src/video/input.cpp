#include "video/input.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/file.h"
#include "base/text.h"
#include "video/setting.h"

namespace camshaft::video {
namespace {

bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

const Port& picture_port(const Config& config, std::span<const Port> inputs) {
  constexpr std::array types = {DType::f32, DType::f16, DType::u8};
  if (inputs.size() == 1 && inputs[0].axes.size() == 4 && !inputs[0].is_sequence &&
      std::ranges::count(types, inputs[0].dtype) > 0)
    return inputs[0];
  Error error =
      model_error("the model must have one input: a batch of pictures, with four axes, in f32, f16 or u8");
  for (const Port& input : inputs)
    error.detail(fmt::format("{} is {}", in_quotes(input.name), describe(input)));
  throw error.within(place_of(config, "onnx-file"));
}

/// Channels, height and width.
std::array<int64_t, 3> picture_dims(const Config& config, const Port& port, bool channels_last) {
  std::array dims = {port.axes[1].size, port.axes[2].size, port.axes[3].size};
  if (channels_last) std::ranges::rotate(dims, dims.begin() + 2);
  std::vector<int64_t> asked = config.infer_dims;
  // Configs for such models often have height;width;channels.
  if (channels_last && asked.size() == 3 && !is_channel_count(asked[0]))
    std::ranges::rotate(asked, asked.begin() + 2);
  for (size_t axis = 0; axis < std::min(asked.size(), dims.size()); ++axis) {
    if (dims[axis] >= 0 && dims[axis] != asked[axis]) {
      throw argument_error("{} does not fit the model's input {}", join(config.infer_dims, ";"),
                           describe(port))
          .within(place_of(config, "infer-dims"))
          .hint("give channels;height;width, or leave the key out");
    }
    dims[axis] = asked[axis];
  }
  if (std::ranges::min(dims) < 1 || std::ranges::max(dims) > largest_input_side) {
    throw argument_error("the model's input {} has no fixed size from 1 to {}", describe(port),
                         largest_input_side)
        .within(place_of(config, "onnx-file"))
        .hint("give an open size in the config, as in infer-dims=3;640;640");
  }
  return dims;
}

void check_channels(const Config& config, const Port& port, int64_t channels) {
  if (!is_channel_count(channels)) {
    throw argument_error("the model's input {} has {} channels, not 1 or 3", describe(port), channels)
        .within(place_of(config, config.channels_last ? "network-input-order" : "onnx-file"))
        .hint("network-input-order is 0 if the channels come first, and 1 if they come last");
  }
  if ((channels == 1) != (config.color_format == ColorFormat::gray)) {
    throw argument_error("the model's input {} takes {} pictures", describe(port),
                         channels == 1 ? "gray" : "colour")
        .within(place_of(config, "model-color-format"))
        .hint(channels == 1 ? "set model-color-format=2" : "set model-color-format to 0 (RGB) or 1 (BGR)");
  }
  if (!config.offsets.empty() && std::cmp_not_equal(config.offsets.size(), channels)) {
    throw argument_error("there are {} offsets for {} channels", config.offsets.size(), channels)
        .within(place_of(config, "offsets"))
        .hint("give one for each channel, with ; between");
  }
}

/// The samples of a binary PPM or PGM of the canvas's size; none if it is anything else.
std::string_view samples_in(std::string_view content, const Canvas& canvas) {
  const size_t count = static_cast<size_t>(canvas.width) * canvas.height * canvas.channels;
  if (content.size() <= count) return {};
  std::istringstream header{std::string(content.substr(0, content.size() - count))};
  std::vector<std::string> words;
  for (std::string word; header >> word;) {
    if (word.starts_with('#')) {
      std::getline(header, word);
    } else {
      words.push_back(word);
    }
  }
  const std::string expected =
      fmt::format("P{} {} {} 255", canvas.channels == 1 ? 5 : 6, canvas.width, canvas.height);
  return join(words, " ") == expected ? content.substr(content.size() - count) : "";
}

std::vector<float> read_means(const Config& config, const Canvas& canvas) {
  if (config.mean_file.empty()) return {};
  try {
    if (!config.offsets.empty())
      throw argument_error("offsets are given too").hint("leave out one or the other");
    const Blob content = map_file(config.mean_file);
    const std::string_view samples = samples_in(content.text(), canvas);
    if (samples.empty()) {
      throw file_error("this is not a binary {} of {}x{} with 8-bit samples, as the network's input needs",
                       canvas.channels == 1 ? "PGM" : "PPM", canvas.width, canvas.height)
          .within(config.mean_file.string());
    }
    std::vector<float> means(samples.size());
    std::ranges::transform(samples, means.begin(), [](unsigned char sample) { return sample; });
    return means;
  } catch (Error& error) {
    error.within(place_of(config, "mean-file"));
    throw;
  }
}

}  // namespace

NetworkInput NetworkInput::of(const Config& config, std::span<const Port> inputs) {
  const Port& port = picture_port(config, inputs);
  const bool channels_last = config.channels_last.value_or(!is_channel_count(port.axes[1].size) &&
                                                           is_channel_count(port.axes[3].size));
  const auto [channels, height, width] = picture_dims(config, port, channels_last);
  check_channels(config, port, channels);
  if (config.batch_size < 1 || config.batch_size > largest_batch)
    throw argument_error("the batch size must be from 1 to {}, not {}", largest_batch, config.batch_size);

  const bool has_fixed_batch = port.axes[0].size > 0;
  NetworkInput input = {.name = port.name,
                        .dtype = port.dtype,
                        .canvas = {.scale = config.scale_factor,
                                   .width = static_cast<int>(width),
                                   .height = static_cast<int>(height),
                                   .channels = static_cast<int>(channels),
                                   .is_bgr = config.color_format == ColorFormat::bgr,
                                   .is_bilinear = config.scaling_filter == ScalingFilter::bilinear,
                                   .channels_last = channels_last},
                        .batch = has_fixed_batch ? static_cast<int>(port.axes[0].size) : config.batch_size,
                        .has_fixed_batch = has_fixed_batch};
  std::ranges::copy(config.offsets, input.canvas.offsets);
  input.means = read_means(config, input.canvas);
  return input;
}

std::vector<int64_t> NetworkInput::shape(int64_t crops) const {
  if (canvas.channels_last) return {crops, canvas.height, canvas.width, canvas.channels};
  return {crops, canvas.channels, canvas.height, canvas.width};
}

}  // namespace camshaft::video
