#include "stress/random_cnn.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "onnx/model_writer.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

using namespace onnx::writer;  // NOLINT(*-using-namespace): they read as a little language.
using Numbers = std::vector<int64_t>;

Bytes text_attribute(std::string_view name, std::string_view text) {
  return field(5, field(1, name) + field(4, text));
}

class CnnWriter {
 public:
  explicit CnnWriter(unsigned seed) : bits_(seed) {
    const int64_t least = RandomCnn::is_u_net(seed) ? 150 : 50;
    const Numbers shape = {one_of({1, 1, 2, 3}), between(1, 5), between(least, least + 90),
                           between(least, least + 90)};
    graph_ = input("x", join(shape, " "));
    maps_.push_back({"x", shape});
    if (RandomCnn::is_u_net(seed)) {
      u_net(between(1, 2), between(0, 3));
    } else {
      for (int64_t left = between(3, 9); left > 0; --left) any_move();
      for (size_t k = 1; k + 1 < maps_.size(); ++k) graph_ += between(0, 9) == 0 ? output(maps_[k].name) : "";
    }
    graph_ += output(last().name);
  }

  [[nodiscard]] RandomCnn finish() const { return {model(graph_), maps_[0].shape, moves_}; }

 private:
  struct Map {
    std::string name;
    Numbers shape;
  };

  // The standard distributions differ between libraries.
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(bits_() % (most - least + 1));
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  Numbers pair(int64_t least, int64_t most) { return {between(least, most), between(least, most)}; }
  /// Less than the window on each side.
  Numbers pads_for(const Numbers& size) {
    return {between(0, size[0] - 1), between(0, size[1] - 1), between(0, size[0] - 1),
            between(0, size[1] - 1)};
  }

  [[nodiscard]] Map last() const { return maps_.back(); }
  [[nodiscard]] int64_t channels() const { return last().shape[1]; }

  std::string constant(const Tensor& values) {
    std::string name = fmt::format("c{}", constants_++);
    graph_ += weights(name, values);
    return name;
  }
  std::string numbers(const Numbers& values) {
    return constant(tensor_of(DType::i64, {std::ssize(values)}, {values.begin(), values.end()}));
  }
  std::string noise(const Numbers& shape, int64_t terms = 1) {
    return constant(random_tensor(DType::f32, shape, bits_(), std::sqrt(3.0 / static_cast<double>(terms))));
  }

  /// The node's first input is the last map.
  void add(std::string_view op, const std::vector<std::string>& others = {}, const Bytes& attributes = "") {
    const std::string name = fmt::format("t{}", maps_.size());
    graph_ += node(op, last().name + " " + join(others, " "), name, attributes);
    maps_.push_back({name, evaluate(import_bytes(model(graph_ + output(name))).outputs()[0]->shape())});
    moves_ += fmt::format("{} to {}; ", op, join(last().shape, "x"));
  }

  void convolve(int64_t filters, const Numbers& size, const Bytes& attributes, int64_t groups = 1) {
    const int64_t depth = channels() / groups;
    add("Conv", {noise({filters, depth, size[0], size[1]}, depth * size[0] * size[1]), noise({filters}, 9)},
        attributes + attribute("group", groups));
  }

  void convolve_alike(int64_t filters, int64_t size = 3, int64_t groups = 1) {
    convolve(filters, {size, size}, attribute("pads", Numbers(4, size / 2)), groups);
  }

  void any_convolution(int64_t most_stride) {
    const Numbers size = pair(1, 5);
    const auto groups = one_of<int64_t>({1, 1, channels(), channels() % 2 == 0 ? 2 : 1});
    Bytes attributes = attribute("pads", pads_for(size));
    attributes += attribute("strides", pair(1, most_stride));
    attributes += attribute("dilations", pair(1, 2));
    convolve(groups * between(1, std::max<int64_t>(20 / groups, 1)), size, attributes, groups);
  }

  void transposed_convolution() {
    const Numbers size = pair(2, 4);
    Bytes attributes = attribute("pads", pads_for(size));
    attributes += attribute("strides", pair(1, 3));
    attributes += attribute("dilations", pair(1, 2));
    add("ConvTranspose", {noise({channels(), between(1, 4), size[0], size[1]}, channels() * 4)}, attributes);
  }

  void pool(int64_t most_stride) {
    const Numbers size = pair(2, 4);
    Bytes attributes = attribute("kernel_shape", size) + attribute("pads", pads_for(size));
    attributes += attribute("strides", pair(1, most_stride));
    attributes += attribute("ceil_mode", between(0, 1));
    const bool averages = between(0, 1) == 1;
    add(averages ? "AveragePool" : "MaxPool", {},
        attributes + (averages ? attribute("count_include_pad", between(0, 1)) : ""));
  }

  Bytes resize_modes() {
    const Bytes mode = text_attribute("mode", one_of({"nearest", "linear", "cubic"}));
    return mode + text_attribute("coordinate_transformation_mode",
                                 one_of({"half_pixel", "asymmetric", "align_corners"}));
  }

  void resize_like(const Map& other) {
    add("Resize", {"- -", numbers({other.shape[0], channels(), other.shape[2], other.shape[3]})},
        resize_modes());
  }

  void resize_by(std::initializer_list<double> factors) {
    add("Resize", {"-", constant(tensor_of(DType::f32, {4}, {1, 1, one_of(factors), one_of(factors)}))},
        resize_modes());
  }

  void join_with(const Map& other) { add("Concat", {other.name}, attribute("axis", 1)); }

  void pad() {
    add("Pad", {numbers({0, 0, between(0, 5), between(0, 5), 0, 0, between(0, 5), between(0, 5)})},
        text_attribute("mode", one_of({"constant", "edge", "reflect"})));
  }

  void crop(int64_t most_step) {
    add("Slice", {numbers(pair(0, 3)), numbers(pair(-3, -1)), numbers({2, 3}), numbers(pair(1, most_step))});
  }

  void residual() {
    const Map skip = last();
    convolve_alike(channels(), one_of({3, 5, 9}), one_of<int64_t>({1, channels()}));
    add("Add", {skip.name});
  }

  void reduce_channels() {
    const Map before = last();
    add(one_of({"ReduceMean", "ReduceMax"}), {numbers({1})});
    add("Sub", {before.name});
  }

  /// No tile can pass it.
  void gate() {
    const Map before = last();
    add("GlobalAveragePool");
    add("Sigmoid");
    add("Mul", {before.name});
  }

  void skip_connection() {
    const Map other = maps_[between(0, std::ssize(maps_) - 1)];
    if (other.shape[2] == 1 || other.shape[1] + channels() > 32) return;
    resize_like(other);
    join_with(other);
  }

  void any_move() {
    const Numbers shape = last().shape;
    if (std::min(shape[2], shape[3]) < 24) {
      resize_by({2, 2.5, 3});
    } else if (shape[1] * shape[2] * shape[3] > 600'000) {
      convolve(4, {2, 2}, attribute("strides", Numbers{2, 2}));
    } else {
      free_move(shape);
    }
  }

  void free_move(const Numbers& shape) {
    const int64_t most_stride = std::min(shape[2], shape[3]) > 60 ? 3 : 1;
    switch (between(0, 16)) {
      case 0: transposed_convolution(); break;
      case 1: pool(most_stride); break;
      case 2: resize_by({0.5, 0.7, 1, 1.3, 1.5, 2}); break;
      case 3: pad(); break;
      case 4: crop(most_stride); break;
      case 5: residual(); break;
      case 6: reduce_channels(); break;
      case 7: gate(); break;
      case 8: skip_connection(); break;
      case 9: add(one_of({"Relu", "Tanh", "HardSwish"})); break;
      case 10: add("Softmax", {}, attribute("axis", 1)); break;
      case 11: add("Add", {noise({shape[2], shape[3]})}); break;
      case 12: add("Transpose", {}, attribute("perm", Numbers{0, 1, 3, 2})); break;
      case 13:
        convolve_alike(8);
        add("DepthToSpace", {}, attribute("blocksize", 2));
        break;
      default: any_convolution(most_stride);
    }
  }

  /// Odd sizes do not come back from halving, so the way up ends with one of the usual remedies.
  void u_net(int64_t levels, int64_t remedy) {
    convolve_alike(between(6, 12));
    add("Relu");
    if (levels == 0) return;
    const Map skip = last();
    add("MaxPool", {}, attribute("kernel_shape", Numbers{2, 2}) + attribute("strides", Numbers{2, 2}));
    u_net(levels - 1, remedy);
    if (remedy == 0) {
      resize_like(skip);
    } else {
      add("ConvTranspose", {noise({channels(), 6, 2, 2}, channels())}, attribute("strides", Numbers{2, 2}));
      add("Pad", {numbers({0, 0, skip.shape[2] % 2, 0, 0, 0, 0, skip.shape[3] % 2})},
          text_attribute("mode", std::array{"constant", "edge", "reflect"}.at(remedy - 1)));
    }
    join_with(skip);
    convolve_alike(between(2, 8));
  }

  std::mt19937 bits_;
  Bytes graph_;
  std::vector<Map> maps_;
  int constants_ = 0;
  std::string moves_;
};

}  // namespace

RandomCnn RandomCnn::of(unsigned seed) { return CnnWriter(seed).finish(); }

}  // namespace camshaft::testing
