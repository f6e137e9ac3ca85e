#include "ops/histogram.h"

#include <cmath>

#include "base/element.h"
#include "base/numeric.h"
#include "cpu/tactics.h"
#include "cpu/threads.h"
#include "cpu/views.h"
#include "plan/runs.h"

namespace camshaft::cpu {
namespace {

using ops::Histogram;

/// Each thread finds the extremes of its share, and then counts it into bins of its own.
template <class T>
class HistogramCode {
 public:
  HistogramCode(const plan::Problem& problem, const Sizes& sizes, int threads)
      : constant_(problem.inputs[0].constant ? problem.inputs[0].constant->data() : nullptr),
        output_stride_(problem.output.strides[0].evaluate(sizes)) {
    const plan::Operand runs = plan::in_longest_runs(problem.inputs[0], sizes);
    shape_ = evaluate(runs.shape(), sizes);
    strides_ = evaluate(runs.strides, sizes);
    count_ = product(runs.shape()).evaluate(sizes);
    threads_ = threads_worth_waking(threads, static_cast<double>(count_));
  }

  [[nodiscard]] size_t scratch_bytes() const { return threads_ * tally_length * sizeof(uint32_t); }

  void operator()(const Call& call) const {
    const T* const x = reinterpret_cast<const T*>(constant_ != nullptr ? constant_ : call.inputs[0]);
    auto* const tallies = reinterpret_cast<uint32_t*>(call.scratch);
    const auto tally = [&](int thread) { return tallies + thread * tally_length; };
    std::fill_n(tallies, threads_ * tally_length, 0);

    share_out(threads_, count_, [&](Range own, int thread) { find_extremes(x, own, tally(thread)); });
    for (int thread = 1; thread < threads_; ++thread) {
      for (int k = 0; k < Histogram::extremes; ++k) tallies[k] = std::max(tallies[k], tally(thread)[k]);
    }
    if (const uint32_t largest = std::max(tallies[0], tallies[1]); largest < Histogram::infinity_bits) {
      share_out(threads_, count_, [&](Range own, int thread) {
        const float factor = Histogram::bins_per_unit(largest);
        uint32_t* const bins = tally(thread) + Histogram::extremes;
        visit(x, own, [=](float value) { ++bins[static_cast<int>(std::abs(value) * factor)]; });
      });
    }
    for (int thread = 1; thread < threads_; ++thread) {
      for (int k = Histogram::extremes; k < Histogram::length; ++k) tallies[k] += tally(thread)[k];
    }
    for (int k = 0; k < Histogram::length; ++k)
      reinterpret_cast<uint32_t*>(call.output)[k * output_stride_] = tallies[k];
  }

 private:
  static constexpr int64_t tally_length = round_up<int64_t>(Histogram::length, cache_line);

  template <class Take>
  void visit(const T* x, Range elements, Take take) const {
    const int64_t step = strides_.back();
    for (int64_t at = elements.begin; at < elements.end;) {
      const T* first = x;
      int64_t rest = at;
      for (size_t axis = shape_.size(); axis-- > 0; rest /= shape_[axis])
        first += rest % shape_[axis] * strides_[axis];
      const int64_t run = std::min(elements.end - at, shape_.back() - at % shape_.back());
      for (int64_t i = 0; i < run; ++i) take(static_cast<float>(first[i * step]));
      at += run;
    }
  }

  /// A float's bits are largest as a signed integer for the largest positive, and as an unsigned one for the
  /// largest negative.
  void find_extremes(const T* x, Range elements, uint32_t* extremes) const {
    constexpr uint32_t sign = 0x80000000;
    int32_t positive = 0;
    uint32_t negative = sign;
    visit(x, elements, [&](float value) {
      positive = std::max(positive, std::bit_cast<int32_t>(value));
      negative = std::max(negative, std::bit_cast<uint32_t>(value));
    });
    extremes[0] = positive;
    extremes[1] = negative - sign;
  }

  const std::byte* constant_;
  int64_t output_stride_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  int64_t count_ = 0;
  int threads_ = 1;
};

Launch launch_histogram(const plan::Problem& problem, const Sizes& sizes, int threads) {
  switch (problem.inputs[0].dtype()) {
    case DType::f16: return to_launch(HistogramCode<Half>(problem, sizes, threads));
    case DType::bf16: return to_launch(HistogramCode<BFloat>(problem, sizes, threads));
    default: return to_launch(HistogramCode<float>(problem, sizes, threads));
  }
}

}  // namespace

Offers offer_histogram(const plan::Problem& problem, const Target& target) {
  return problem.op.is<Histogram>() ? sole_offer(problem, target, launch_histogram) : Offers();
}

}  // namespace camshaft::cpu
