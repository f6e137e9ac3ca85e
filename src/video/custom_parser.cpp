#include "video/custom_parser.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/file.h"
#include "base/text.h"
#include "plugin/loader.h"
#include "video/setting.h"

namespace camshaft::video {
namespace {

// These have the layouts of nvinfer's structs.

struct NvLayer {
  int32_t type = 0;
  uint32_t rank = 0;
  std::array<uint32_t, 8> sizes = {};
  uint32_t element_count = 0;
  int32_t binding = 0;
  const char* name = nullptr;
  void* buffer = nullptr;
  int32_t is_input = 0;
};
static_assert(sizeof(NvLayer) == 72);

struct NvNetwork {
  uint32_t width, height, channels;
};

struct NvThresholds {
  uint32_t class_count = 0;
  std::vector<float> pre_cluster;
  std::vector<float> post_cluster;
  std::vector<float>& legacy = pre_cluster;
};

struct NvAttribute {
  uint32_t index, value;
  float confidence;
  char* label;  // From malloc.
};

/// A std::vector of records whose size is not known, since vectors of any type have one layout.
using NvObjects = std::vector<uint32_t>;

using NvBoxParser = bool(const std::vector<NvLayer>&, const NvNetwork&, const NvThresholds&, NvObjects&);
using NvClassParser = bool(const std::vector<NvLayer>&, const NvNetwork&, float, std::vector<NvAttribute>&,
                           std::string&);

/// What both kinds of parser are told of the network.
class ParserCall {
 public:
  ParserCall(const DecoderSetup& setup, const std::string& key)
      : network_(setup.canvas.width, setup.canvas.height, setup.canvas.channels),
        ports_(setup.outputs.begin(), setup.outputs.end()),
        place_(place_of(setup.config, key)) {}

  template <class Function, class... Rest>
  void operator()(Function* parser, const Outputs& outputs, Rest&... rest) const {
    Outputs converted;
    std::vector<NvLayer> layers;
    for (const Tensor& output : outputs) {
      converted.push_back(output.converted(type_number(output.dtype()) != 0 ? output.dtype() : DType::f32));
      layers.push_back(layer_of(converted.back(), layers.size()));
    }
    if (!parser(layers, network_, rest...)) throw failure("the parser reported a failure");
  }

  [[nodiscard]] Error failure(std::string_view what) const {
    Error error = model_error("{}", what);
    for (const Port& port : ports_)
      error.detail(fmt::format("{} is {}", in_quotes(port.name), describe(port)));
    return error.within(place_).hint("check that it was written for this model's outputs");
  }

 private:
  /// Parsers seldom look at the type, so every kind of float becomes 0, which is FP32.
  static int32_t type_number(DType dtype) {
    constexpr std::array integers = {DType::i8, DType::i32, DType::i64, DType::u8};
    const auto* const found = std::ranges::find(integers, dtype);
    return found == integers.end() ? 0 : static_cast<int32_t>(2 + (found - integers.begin()));
  }

  [[nodiscard]] NvLayer layer_of(Tensor& tensor, size_t port) const {
    NvLayer layer = {.type = type_number(tensor.dtype()),
                     .rank = static_cast<uint32_t>(tensor.shape().size()),
                     .element_count = static_cast<uint32_t>(tensor.size()),
                     .binding = static_cast<int32_t>(port + 1),
                     .name = ports_[port].name.c_str(),
                     .buffer = tensor.data()};
    if (layer.rank > layer.sizes.size()) throw failure("a parser takes no output of more than eight axes");
    std::ranges::copy(tensor.shape(), layer.sizes.begin());
    return layer;
  }

  NvNetwork network_;
  std::vector<Port> ports_;
  std::string place_;
};

/// A record is a class and five floats; since DeepStream 9 an angle follows. Read at the wrong size, floats
/// fall where the classes should be, and their bits make huge numbers. 0 if neither size fits.
size_t words_per_record(std::span<const uint32_t> words) {
  size_t best = 0;
  double least_share = 2;
  for (const size_t size : {6, 7}) {
    if (words.size() % size != 0) continue;
    size_t strays = 0;
    for (size_t k = 0; k < words.size(); k += size)
      strays += std::abs(std::bit_cast<float>(words[k])) >= 1e-30F ? 1 : 0;
    const double share = static_cast<double>(strays * size) / static_cast<double>(words.size() + 1);
    if (share < least_share) std::tie(best, least_share) = std::pair(size, share);
  }
  return best;
}

}  // namespace

void* find_custom_parser(const Config& config) {
  const bool is_classifier = config.network_type == NetworkType::classifier;
  const std::string& name = is_classifier ? config.classifier_parser : config.box_parser;
  const std::string place =
      place_of(config, is_classifier ? "parse-classifier-func-name" : "parse-bbox-func-name");
  if (config.custom_library.empty())
    throw argument_error("{} is not built in", in_quotes(name))
        .within(place)
        .hint("name its library with custom-lib-path");
  if (!is_classifier && config.class_count == 0)
    throw argument_error("a custom parser must be told the number of classes")
        .within(place)
        .hint("set num-detected-classes");
  void* library = nullptr;
  try {
    library = plugin::open_library(config.custom_library, map_file(config.custom_library));
  } catch (Error& error) {
    error.within(place_of(config, "custom-lib-path"));
    throw;
  }
  if (void* const function = dlsym(library, name.c_str())) return function;
  throw file_error("{} has no function {}", config.custom_library.string(), in_quotes(name))
      .within(place)
      .hint("declare it extern \"C\"; `nm -D` lists what the library has");
}

BoxDecoder custom_box_decoder(void* function, const DecoderSetup& setup) {
  const auto thresholds = std::make_shared<NvThresholds>();
  thresholds->class_count = setup.config.class_count;
  for (int id = 0; id < setup.config.class_count; ++id) {
    thresholds->pre_cluster.push_back(setup.config.attributes_of(id).pre_cluster_threshold);
    thresholds->post_cluster.push_back(setup.config.attributes_of(id).post_cluster_threshold);
  }
  return [function, thresholds, call = ParserCall(setup, "parse-bbox-func-name"),
          sieve = Sieve(setup.config)](const Outputs& outputs) {
    NvObjects words;
    call(reinterpret_cast<NvBoxParser*>(function), outputs, *thresholds, words);
    const size_t size = words_per_record(words);
    if (size == 0) throw call.failure("the parser's results are not NvDsInferObjectDetectionInfo");
    std::vector<Candidate> boxes;
    for (size_t k = 0; k < words.size(); k += size) {
      const auto field = [&](size_t number) { return std::bit_cast<float>(words[k + number]); };
      sieve.offer({field(1), field(2), field(1) + field(3), field(2) + field(4), field(5),
                   static_cast<int>(words[k])},
                  boxes);
    }
    return boxes;
  };
}

ClassDecoder custom_class_decoder(void* function, const DecoderSetup& setup) {
  return [function, threshold = setup.config.classifier_threshold,
          call = ParserCall(setup, "parse-classifier-func-name")](const Outputs& outputs) {
    std::vector<NvAttribute> attributes;
    std::string description;
    call(reinterpret_cast<NvClassParser*>(function), outputs, threshold, attributes, description);
    std::vector<Classification> found;
    for (const auto& [index, value, confidence, label] : attributes) {
      const std::unique_ptr<char, void (*)(void*)> owned(label, std::free);
      found.push_back({.attribute = static_cast<int>(index),
                       .class_id = static_cast<int>(value),
                       .confidence = confidence,
                       .label = label != nullptr ? label : ""});
    }
    return found;
  };
}

}  // namespace camshaft::video
