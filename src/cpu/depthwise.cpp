// Pooling, and convolution with one filter for each channel, vectorised across the channels.
#include "base/numeric.h"
#include "cpu/product_loop.h"
#include "cpu/tactics.h"
#include "ops/conv.h"
#include "ops/pool.h"
#include "plan/layout.h"

namespace camshaft::cpu {
namespace {

using simd::Filter;

class DepthwiseLaunch {
 public:
  DepthwiseLaunch(const ProductOperands& operands, const ops::Window& window, Filter filter,
                  const Sizes& sizes, int threads)
      : filter_(filter),
        patches_(Patches::of_window(window, operands.input.layout(), sizes)),
        channels_(operands.input.layout().shape()[1].value()),
        batch_pixels_(round_up(std::max<int64_t>(batch_sums / channels_, 1), 6)),
        threads_(threads_worth_waking(
            threads,
            static_cast<double>(patches_.rows() * channels_ * std::ssize(patches_.taps())) / most_lanes)),
        input_(operands.input.prepare<void>(sizes, shared_)),
        weights_(operands.weights.prepare<void>(sizes, shared_)),
        bias_(operands.bias.prepare<void>(sizes, shared_)),
        epilogue_(operands.epilogue, sizes, channels_, own_),
        taps_(own_.reserve<simd::DepthwiseTap>(patches_.taps().size())),
        sums_(own_.reserve<simd::Word>(batch_pixels_ * channels_)) {}

  [[nodiscard]] size_t scratch_bytes() const { return shared_.bytes() + threads_ * own_.bytes(); }

  void operator()(const Call& call) const {
    const simd::DepthwiseLine common = {.input = input_(call),
                                        .pixel_step = patches_.row_step(),
                                        .weights = weights_(call),
                                        .bias = bias_(call),
                                        .channels = channels_,
                                        .sum_step = channels_};
    share_out(threads_, patches_.rows(), [&](Range pixels, int thread) {
      std::byte* const scratch = call.scratch + shared_.bytes() + thread * own_.bytes();
      Epilogue::Cursor epilogue(epilogue_, call, scratch);
      patches_.for_each_line(pixels,
                             [&](const Patches::Line& line) { run_line(common, line, scratch, epilogue); });
    });
  }

 private:
  static constexpr int64_t batch_sums = 2 * Tiling::most_elements;

  void run_line(simd::DepthwiseLine work, const Patches::Line& line, std::byte* scratch,
                Epilogue::Cursor& epilogue) const {
    simd::DepthwiseTap* const taps = taps_.in(scratch);
    size_t count = 0;
    int64_t weights = 0;
    for (const Patches::Tap& tap : patches_.taps()) {
      if (line.whole || patches_.lands_inside(line, tap)) taps[count++] = {tap.offset, weights};
      weights += channels_;
    }
    work.taps = {taps, count};
    work.sums = sums_.in(scratch);
    for (int64_t pixel = line.rows.begin; pixel < line.rows.end; pixel += work.pixels) {
      work.origin = line.origin + (pixel - line.rows.begin) * work.pixel_step;
      work.pixels = std::min(batch_pixels_, line.rows.end - pixel);
      filter_(work);
      epilogue.finish(work.sums, channels_, {pixel, pixel + work.pixels}, {0, channels_});
    }
  }

  Filter filter_;
  Patches patches_;
  int64_t channels_;
  int64_t batch_pixels_;  // That go through the epilogue together.
  int threads_;

  ScratchPlan shared_;
  Staged::SourceOf<void> input_;
  Staged::SourceOf<void> weights_;
  Staged::SourceOf<void> bias_;

  ScratchPlan own_;  // For each thread.
  Epilogue epilogue_;
  ScratchPlan::Part<simd::DepthwiseTap> taps_;
  ScratchPlan::Part<simd::Word> sums_;
};

Kernel window_kernel(const ProductOperands& operands, const ops::Window& window, Reduction reduction,
                     int threads) {
  const Filter filter = simd::products().filter(operands.input.layout().dtype(), reduction);
  return {[=](const Sizes& sizes) {
            return to_launch(DepthwiseLaunch(operands, window, filter, sizes, threads));
          },
          operands.weight_bytes()};
}

/// `[taps..., channels]`
plan::Operand filter_layout(DType dtype, const ops::Window& window, const Dim& channels) {
  Shape shape = ops::taps_of(window);
  shape.push_back(channels);
  return plan::Operand::dense({dtype, shape});
}

Kernel depthwise_kernel(const plan::Problem& problem, const ops::Conv& conv, int threads) {
  const DType operands = conv.product.operands;
  const plan::Operand filters = filter_layout(word_type(operands), conv.window, conv.groups);
  const Indices at = counters(filters.shape());
  Indices source = {at.back(), 0};
  source.insert(source.end(), at.begin(), at.end() - 1);
  const Expr weight = Expr::load(0, operands, source);
  return window_kernel(
      {stage_factor(problem, operands, plan::channels_last(problem.output.rank()), threads),
       {problem, 1, filters, is_float(operands) ? weight.cast_to(operands) : weight & Dim(0xffff), threads},
       stage_bias(problem, conv.product, 1, conv.groups, conv.groups, threads),
       {problem, conv.product.epilogue, 1}},
      conv.window, Reduction::sum, threads);
}

/// A pool is a filter of ones that starts from its reduction's identity.
Kernel pool_kernel(const plan::Problem& problem, const ops::Pool& pool, int threads) {
  const Dim& channels = problem.output.shape()[1];
  const DType dtype = word_type(problem.inputs[0].dtype());
  const Scalar start = dtype == DType::i32 && pool.reduction == Reduction::max
                           ? Scalar(int64_t{std::numeric_limits<int32_t>::min()})
                           : identity_of(pool.reduction, dtype);
  return window_kernel(
      {stage_factor(problem, DType::f32, plan::channels_last(problem.output.rank()), threads),
       {problem, 0, filter_layout(dtype, pool.window, channels), Expr::number(1, dtype), threads},
       {problem, 0, filter_layout(dtype, {}, channels), Expr::literal(start), threads},
       {problem, pool.epilogue, 1}},
      pool.window, pool.reduction, threads);
}

Offers offer_window(const plan::Problem& problem, std::function<Kernel()> make) {
  if (std::optional<plan::Decline> refusal = decline_unless_channel_vectors(problem.inputs[0]))
    return *refusal;
  constexpr double cycles_per_vector = 0.6;
  Offers offers;
  offers.add("", microseconds(usual_vectors(problem) * cycles_per_vector), std::move(make));
  return offers;
}

}  // namespace

Offers offer_depthwise(const plan::Problem& problem, const Target& target) {
  const auto* const conv = problem.op.as<ops::Conv>();
  if (conv == nullptr || conv->groups == 1 || problem.inputs[0].shape()[1] != conv->groups) return {};
  if (std::optional<plan::Decline> refusal = decline_unless_floats_or_bytes(problem)) return *refusal;
  if (problem.output.shape()[1] != conv->groups) return plan::decline("has several filters for each channel");
  return offer_window(problem, [=, &problem] { return depthwise_kernel(problem, *conv, target.threads); });
}

Offers offer_pool(const plan::Problem& problem, const Target& target) {
  constexpr double most_taps = 256;  // The general tactic sums longer windows more precisely.
  const auto* const pool = problem.op.as<ops::Pool>();
  if (pool == nullptr) return {};
  if (std::optional<plan::Decline> refusal = decline_unless_floats_or_bytes(problem)) return *refusal;
  if (pool->reduction != Reduction::max && pool->reduction != Reduction::sum)
    return plan::decline("takes a {}, needs a max or a sum", name_of(pool->reduction));
  if (const double taps = usual_count(problem, ops::taps_of(pool->window)); taps > most_taps)
    return plan::decline("has {} taps, needs at most {}", taps, most_taps);
  return offer_window(problem, [=, &problem] { return pool_kernel(problem, *pool, target.threads); });
}

}  // namespace camshaft::cpu
