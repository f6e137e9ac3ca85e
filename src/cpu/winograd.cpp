// 3x3 convolution with a quarter of the multiplications: each 6x6 tile of the input is transformed,
// multiplied point by point with transformed filters, and transformed back into 4x4 outputs.
#include "base/numeric.h"
#include "cpu/product_loop.h"
#include "cpu/tactics.h"
#include "cpu/winograd_points.h"
#include "ops/conv.h"
#include "plan/layout.h"

namespace camshaft::cpu {
namespace {

/// Enough to hide the reading of the filters, and few enough to stay in the second-level cache.
constexpr int64_t most_task_tiles = 48;

std::array<double, winograd::inputs> transform_taps(double first, double second, double third) {
  constexpr double a = winograd::near;
  constexpr double b = winograd::far;
  const auto at = [&](double x, double other) {
    return (first + x * (second + x * third)) * (0.5 / (x * x * (x * x - other * other)));
  };
  return {first * (1 / (a * a * b * b)), at(a, b), at(-a, b), at(b, a), at(-b, a), third};
}

/// From `[filters, channels, 3, 3]` to `[panels, points, channels, width]`.
Block transform_filters(const Tensor& filters, int64_t width, int threads) {
  const int64_t count = filters.shape()[0];
  const int64_t channels = filters.shape()[1];
  const int64_t panels = ceil_div(count, width);
  Block block(panels * winograd::points * channels * width * sizeof(float));
  share_out(threads, panels * channels, [&](Range lines, int /*thread*/) {
    for (int64_t i = lines.begin * width; i < lines.end * width; ++i) {
      const int64_t panel = i / width / channels;
      const int64_t channel = i / width % channels;
      const int64_t filter =
          std::min(panel * width + i % width, count - 1);  // Spare columns are never stored.
      const float* const g =
          reinterpret_cast<const float*>(filters.data()) + (filter * channels + channel) * 9;
      const std::array rows = {transform_taps(g[0], g[1], g[2]), transform_taps(g[3], g[4], g[5]),
                               transform_taps(g[6], g[7], g[8])};
      float* const out = reinterpret_cast<float*>(block.data()) +
                         (panel * winograd::points * channels + channel) * width + i % width;
      for (int x = 0; x < winograd::inputs; ++x) {
        const auto column = transform_taps(rows[0][x], rows[1][x], rows[2][x]);
        for (int y = 0; y < winograd::inputs; ++y)
          out[(y * winograd::inputs + x) * channels * width] = static_cast<float>(column[y]);
      }
    }
  });
  return block;
}

struct WinogradOperands {
  ops::Window window;
  Staged input;
  std::shared_ptr<const Block> filters;
  Staged bias;
  EpilogueProblem epilogue;
  Panels panels;
  const simd::Products* simd;
};

class WinogradLaunch {
 public:
  WinogradLaunch(const WinogradOperands& operands, const Sizes& sizes, int threads)
      : simd_(operands.simd),
        panels_(operands.panels),
        filters_(reinterpret_cast<const float*>(operands.filters->data())),
        shape_(evaluate(operands.input.layout().shape(), sizes)),
        strides_(evaluate(operands.input.layout().strides, sizes)),
        pad_{operands.window[0].pad_before.evaluate(sizes), operands.window[1].pad_before.evaluate(sizes)},
        output_(evaluate(operands.epilogue.map.output.shape(), sizes)),
        tiles_down_(ceil_div(output_[1], winograd::outputs)),
        tiles_across_(ceil_div(output_[2], winograd::outputs)),
        threads_(threads),
        zeros_(std::max(channels(), panels_.width())),
        input_(operands.input.prepare(sizes, shared_)),
        bias_(operands.bias.prepare(sizes, shared_)),
        epilogue_(operands.epilogue, sizes, panels_.width(), own_) {
    stripes_ = ceil_div(tiles(), most_task_tiles);
    if (stripes_ < threads) bands_ = std::min(ceil_div<int64_t>(threads, stripes_), panel_count());
    stripes_ = std::min(round_up(stripes_, ceil_div<int64_t>(threads, bands_)),
                        ceil_div(tiles(), panels_.tile_rows()));
    const int64_t task_tiles =
        ceil_div(ceil_div(tiles(), panels_.tile_rows()), stripes_) * panels_.tile_rows();

    // An odd number of cache lines between points spreads them over the cache's sets.
    input_step_ = round_up(task_tiles * channels(), most_lanes) | most_lanes;
    product_step_ = round_up(task_tiles * panels_.width(), most_lanes) | most_lanes;
    for (int64_t k = 0; k < channels(); ++k) offsets_.push_back(k);
    transformed_ = own_.reserve<float>(winograd::points * input_step_);
    products_ = own_.reserve<float>(winograd::points * product_step_);
    sums_ = own_.reserve<float>(winograd::outputs * Tiling::most_elements);
  }

  [[nodiscard]] size_t scratch_bytes() const { return shared_.bytes() + threads_ * own_.bytes(); }

  void operator()(const Call& call) const {
    const float* const input = input_(call);
    const float* const bias = bias_(call);
    const int64_t height = panels_.tile_rows();
    share_out(threads_, stripes_ * bands_, [&](Range tasks, int thread) {
      std::byte* const scratch = call.scratch + shared_.bytes() + thread * own_.bytes();
      Epilogue::Cursor epilogue(epilogue_, call, scratch);
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const Range groups = Range{0, ceil_div(tiles(), height)}.share(task / bands_, stripes_);
        const Range stripe = {groups.begin * height, std::min(groups.end * height, tiles())};
        const Range band = Range{0, panel_count()}.share(task % bands_, bands_);
        transform_inputs(input, stripe, scratch);
        for (int64_t panel = band.begin; panel < band.end; ++panel) {
          const Range columns = {panel * panels_.width(),
                                 std::min((panel + 1) * panels_.width(), output_[3])};
          multiply(panel, {stripe.size(), columns.size()}, scratch);
          transform_outputs(bias, stripe, columns, scratch, epilogue);
        }
      }
    });
  }

 private:
  /// A tile's first output pixel.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  [[nodiscard]] int64_t channels() const { return shape_[1]; }
  [[nodiscard]] int64_t tiles() const { return output_[0] * tiles_down_ * tiles_across_; }
  [[nodiscard]] int64_t panel_count() const { return ceil_div(output_[3], panels_.width()); }
  [[nodiscard]] Corner corner_of(int64_t tile) const {
    const int64_t line = tile / tiles_across_;
    return {line / tiles_down_, line % tiles_down_ * winograd::outputs,
            tile % tiles_across_ * winograd::outputs};
  }

  void transform_inputs(const float* input, Range stripe, std::byte* scratch) const {
    std::array<const float*, winograd::points> pixels{};
    for (int64_t tile = stripe.begin; tile < stripe.end; ++tile) {
      const Corner corner = corner_of(tile);
      const float** pixel = pixels.data();
      for (int64_t y = corner.y - pad_[0]; y < corner.y - pad_[0] + winograd::inputs; ++y) {
        const int64_t width = y >= 0 && y < shape_[2] ? shape_[3] : 0;
        const int64_t line = corner.image * strides_[0] + y * strides_[2];
        for (int64_t x = corner.x - pad_[1]; x < corner.x - pad_[1] + winograd::inputs; ++x)
          *pixel++ = x >= 0 && x < width ? input + (line + x * strides_[3]) : zeros_.data();
      }
      simd_->winograd_input(pixels.data(), channels(),
                            transformed_.in(scratch) + (tile - stripe.begin) * channels(), input_step_);
    }
  }

  void multiply(int64_t panel, TileSize size, std::byte* scratch) const {
    const int64_t width = panels_.width();
    const int64_t matrix = channels() * width;
    std::array<const void*, most_lanes> rows{};
    for (int64_t point = 0; point < winograd::points; ++point) {
      const int64_t number = panel * winograd::points + point;
      const float* const upcoming =
          filters_ + (number + 1 < panel_count() * winograd::points ? number + 1 : 0) * matrix;
      int64_t prefetched = 0;
      for (int64_t first = 0; first < size.rows; first += panels_.tile_rows()) {
        const simd::TileKernel& kernel =
            panels_.kernel_for({std::min(size.rows - first, panels_.tile_rows()), size.columns});
        for (int64_t r = 0; r < kernel.rows; ++r)
          rows[r] = transformed_.in(scratch) + point * input_step_ +
                    std::min(first + r, size.rows - 1) * channels();
        kernel.multiply({.rows = rows.data(),
                         .offsets = offsets_.data(),
                         .depth = channels(),
                         .weights = filters_ + number * matrix,
                         .width = width,
                         .start = zeros_.data(),
                         .start_step = 0,
                         .sums = products_.in(scratch) + point * product_step_ + first * width,
                         .sum_step = width,
                         .upcoming = upcoming + prefetched});
        if (prefetched + channels() * most_lanes < matrix) prefetched += channels() * most_lanes;
      }
    }
  }

  /// Tiles that lie side by side go through the epilogue together, a line of pixels at a time.
  void transform_outputs(const float* bias, Range stripe, Range columns, std::byte* scratch,
                         Epilogue::Cursor& epilogue) const {
    const int64_t width = panels_.width();
    const int64_t tile_floats = winograd::outputs * width;
    float* const sums = sums_.in(scratch);
    for (int64_t first = stripe.begin, count = 0; first < stripe.end; first += count) {
      const Corner corner = corner_of(first);
      count = std::min({Tiling::most_elements / tile_floats, stripe.end - first,
                        tiles_across_ - corner.x / winograd::outputs});
      for (int64_t t = 0; t < count; ++t) {
        simd_->winograd_output(products_.in(scratch) + (first - stripe.begin + t) * width, product_step_,
                               bias + columns.begin, columns.size(), sums + t * tile_floats,
                               {Tiling::most_elements, width});
      }
      const int64_t pixels = std::min(count * winograd::outputs, output_[2] - corner.x);
      for (int64_t y = 0; y < std::min<int64_t>(winograd::outputs, output_[1] - corner.y); ++y) {
        const int64_t row = (corner.image * output_[1] + corner.y + y) * output_[2] + corner.x;
        epilogue.finish(sums + y * Tiling::most_elements, width, {row, row + pixels}, columns);
      }
    }
  }

  const simd::Products* simd_;
  Panels panels_;
  const float* filters_;
  std::vector<int64_t> shape_;  // Of the input: images, channels, height, width.
  std::vector<int64_t> strides_;
  std::array<int64_t, 2> pad_;
  std::vector<int64_t> output_;  // Images, height, width, filters.
  int64_t tiles_down_;
  int64_t tiles_across_;
  int threads_;
  int64_t stripes_ = 1;  // A task is a stripe of tiles and a band of panels.
  int64_t bands_ = 1;
  int64_t input_step_ = 0;  // From one point to the next.
  int64_t product_step_ = 0;
  std::vector<float> zeros_;
  std::vector<int64_t> offsets_;

  ScratchPlan shared_;
  Staged::Source input_;
  Staged::Source bias_;

  ScratchPlan own_;  // For each thread.
  Epilogue epilogue_;
  ScratchPlan::Part<float> transformed_;
  ScratchPlan::Part<float> products_;
  ScratchPlan::Part<float> sums_;
};

Kernel winograd_kernel(const plan::Problem& problem, const ops::Conv& conv, const Panels& panels,
                       int threads) {
  const Tensor filters = with_aligned_constants(problem)
                             .inputs[1]
                             .constant.value()
                             .converted(conv.product.operands)
                             .converted(DType::f32);
  const int64_t count = filters.shape()[0];
  const WinogradOperands operands = {
      conv.window,
      stage_factor(problem, conv.product.operands, plan::channels_last(4), threads),
      std::make_shared<Block>(transform_filters(filters, panels.width(), threads)),
      stage_bias(problem, conv.product, 1, count, round_up(count, panels.width()), threads),
      {problem, conv.product.epilogue, 1},
      panels,
      &simd::products()};
  return {[=](const Sizes& sizes) { return to_launch(WinogradLaunch(operands, sizes, threads)); },
          operands.input.weight_bytes() + operands.filters->bytes() + operands.bias.weight_bytes() +
              constant_bytes(operands.epilogue.map)};
}

double winograd_cycles(const plan::Problem& problem, const Panels& panels) {
  constexpr double cycles_to_transform_vector = 400;
  const std::vector<int64_t> output = evaluate(problem.output.shape(), problem.usual);
  const auto tiles = static_cast<double>(output[0] * ceil_div(output[2], winograd::outputs) *
                                         ceil_div(output[3], winograd::outputs));
  const int64_t channels = problem.inputs[1].shape()[1].value();
  const auto depth = static_cast<double>(winograd::points * channels);
  const auto vectors = static_cast<double>(ceil_div(channels + output[1], simd::products().lanes));
  return tiles * (depth * panels.cycles(output[1]) + vectors * cycles_to_transform_vector) +
         depth * static_cast<double>(output[1]) * cycles_to_fetch_weight;
}

}  // namespace

Offers offer_winograd(const plan::Problem& problem, const Target& target) {
  const auto* const conv = problem.op.as<ops::Conv>();
  if (conv == nullptr || ops::taps_of(conv->window) != Shape(2, winograd::taps)) return {};
  if (std::optional<plan::Decline> refusal = decline_unusual_product(problem.op)) return *refusal;
  if (conv->groups != 1) return plan::decline("has {} groups, needs 1", conv->groups);
  if (std::ranges::any_of(conv->window,
                          [](const ops::WindowAxis& axis) { return axis.stride != 1 || axis.dilation != 1; }))
    return plan::decline("needs strides and dilations of 1");
  if (!problem.inputs[1].constant) return plan::decline("needs constant weights");
  if (std::optional<plan::Decline> refusal = decline_unless_channel_vectors(problem.inputs[0]))
    return *refusal;

  const Panels panels(problem.output.shape()[1].value());
  Offers offers;
  offers.add("4x4", microseconds(winograd_cycles(problem, panels)),
             [=, &problem] { return winograd_kernel(problem, *conv, panels, target.threads); });
  return offers;
}

}  // namespace camshaft::cpu
