#include "calibration/thresholds.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "ops/histogram.h"

namespace camshaft::calibration {
namespace {

using ops::Histogram;
/// Of magnitudes, up to the last bin that is not empty. Each method gives how many bins to keep.
using Counts = std::span<const uint64_t>;

/// Element i is the sum of `term(bin, count)` over the first i bins.
template <class Term>
std::vector<double> running_sums(Counts counts, Term term) {
  std::vector<double> sums = {0};
  for (size_t bin = 0; bin < counts.size(); ++bin)
    sums.push_back(sums.back() + term(static_cast<double>(bin), static_cast<double>(counts[bin])));
  return sums;
}

std::vector<double> running_counts(Counts counts) {
  return running_sums(counts, [](double, double count) { return count; });
}

/// Tries every `step`-th number of bins from all down to `fewest`. The most bins win a tie.
template <class Cost>
size_t cheapest_cut(size_t bins, size_t fewest, size_t step, Cost cost) {
  constexpr double noise = 1e-9;
  size_t best = bins;
  double least = cost(bins);
  for (size_t kept = bins; kept >= fewest + step;) {
    kept -= step;
    if (const double candidate = cost(kept); candidate < least - noise) {
      least = candidate;
      best = kept;
    }
  }
  return best;
}

size_t cut_by_percentile(Counts counts, double percentile) {
  const std::vector<double> below = running_counts(counts);
  return std::ranges::lower_bound(below, below.back() * (percentile / 100)) - below.begin();
}

/// Rounding errs evenly within half a level, though by no more than a value's own size. Clipping errs by the
/// distance to the cut. There are `levels` from zero to the cut.
size_t cut_by_squared_error(Counts counts, double levels) {
  const std::vector<double> below = running_counts(counts);
  const std::vector<double> sums =
      running_sums(counts, [](double bin, double count) { return count * (bin + 0.5); });
  const std::vector<double> squares =
      running_sums(counts, [](double bin, double count) { return count * (bin + 0.5) * (bin + 0.5); });
  return cheapest_cut(counts.size(), 1, 1, [&](size_t kept) {
    const auto cut = static_cast<double>(kept);
    const double level = cut / levels;
    const auto flushed = static_cast<size_t>(level / 2);
    const double rounding = squares[flushed] + (below[kept] - below[flushed]) * level * level / 12;
    const auto beyond = [&](const std::vector<double>& running) { return running.back() - running[kept]; };
    return (rounding + beyond(squares) - 2 * cut * beyond(sums) + cut * cut * beyond(below)) / below.back();
  });
}

/// The Kullback-Leibler divergence of P from Q. P is the kept bins, the last of which takes in those beyond
/// it. Q is the kept bins merged into 128 groups, each spread evenly over those of its bins that are not
/// empty.
size_t cut_by_entropy(Counts given) {
  constexpr size_t groups = 128;
  constexpr size_t step = 8;
  if (given.size() <= groups) return given.size();
  std::vector<uint64_t> counts(given.begin(), given.end());
  counts[0] = counts[1];  // The spike that a ReLU leaves at zero is represented exactly in any case.

  const auto times_log = [](double count) { return count > 0 ? count * std::log(count) : 0; };
  const std::vector<double> below = running_counts(counts);
  const std::vector<double> filled =
      running_sums(counts, [](double, double count) { return count > 0 ? 1 : 0; });
  const std::vector<double> logs =
      running_sums(counts, [&](double, double count) { return times_log(count); });
  const double total = below.back();
  return cheapest_cut(counts.size(), std::max(groups, counts.size() / 16), step, [&](size_t kept) {
    const auto last = static_cast<double>(counts[kept - 1]);
    const double clipped = total - below[kept];
    if (last == 0) return std::numeric_limits<double>::infinity();  // Q has nothing where P has the outliers.
    double sum = logs[kept - 1] + times_log(last + clipped);
    for (size_t group = 0; group < groups; ++group) {
      const size_t begin = group * kept / groups;
      const size_t end = (group + 1) * kept / groups;
      const double mass = below[end] - below[begin];
      if (mass > 0)
        sum -= (mass + (end == kept ? clipped : 0)) * std::log(mass / (filled[end] - filled[begin]));
    }
    return sum / total + std::log(below[kept] / total);
  });
}

/// Adds `from` to `to`, whose bins are `2^doublings` times as wide.
template <class Count>
void add_counts(std::span<uint64_t> to, std::span<const Count> from, int doublings) {
  if (doublings == 0) {
    std::ranges::transform(to, from, to.begin(), std::plus());
    return;
  }
  const int shift = std::min(doublings, Histogram::bins_log2);
  for (size_t bin = 0; bin < from.size(); ++bin) to[bin >> shift] += from[bin];
}

}  // namespace

void Distribution::add(std::span<const uint32_t> histogram) {
  seen_.high = std::max(seen_.high, std::bit_cast<float>(histogram[0]));
  seen_.low = std::min(seen_.low, -std::bit_cast<float>(histogram[1]));
  const float own = Histogram::bins_per_unit(std::max(histogram[0], histogram[1]));
  if (counts_.empty() || own < bins_per_unit_) {
    std::vector<uint64_t> wider(Histogram::bins);
    if (!counts_.empty()) add_counts<uint64_t>(wider, counts_, std::ilogb(bins_per_unit_) - std::ilogb(own));
    counts_ = std::move(wider);
    bins_per_unit_ = own;
  }
  add_counts(counts_, histogram.subspan(Histogram::extremes), std::ilogb(own) - std::ilogb(bins_per_unit_));
}

passes::Range Distribution::range(CalibrationMethod method, double percentile) const {
  if (method == CalibrationMethod::min_max || seen_.magnitude() == 0) return seen_;
  const Counts counts(counts_.data(), static_cast<size_t>(seen_.magnitude() * bins_per_unit_) + 1);
  size_t kept = counts.size();
  if (method == CalibrationMethod::entropy) kept = cut_by_entropy(counts);
  if (method == CalibrationMethod::mse)  // A lopsided range gives more of its 256 codes to the longer side.
    kept = cut_by_squared_error(counts, 255.0 * seen_.magnitude() / (seen_.high - seen_.low));
  if (method == CalibrationMethod::percentile) kept = cut_by_percentile(counts, percentile);
  // A tensor that is nearly all zeros, such as a mask, would lose all that it has to say.
  if (kept <= 1) return seen_;
  const float threshold = static_cast<float>(kept) / bins_per_unit_;
  return {std::max(seen_.low, -threshold), std::min(seen_.high, threshold)};
}

}  // namespace camshaft::calibration
