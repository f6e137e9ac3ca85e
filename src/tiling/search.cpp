#include "tiling/search.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace camshaft::tiling {
namespace {

constexpr double unreachable = std::numeric_limits<double>::infinity();

/// Parts end where little is alive: at those positions that are the narrowest for the longest way around.
std::vector<int> promising_ends(const Timeline& timeline) {
  constexpr size_t most_ends = 40;
  std::vector<double> crossing(timeline.size() + 1);  // First as changes.
  for (int position = 0; position < timeline.size(); ++position) {
    const Value& value = *timeline.node(position).output();
    if (is_port(value) || timeline.last_read(value) < 0) continue;
    crossing[position + 1] += timeline.bytes(value);
    crossing[timeline.last_read(value) + 1] -= timeline.bytes(value);
  }
  std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());

  const int last = std::min(timeline.first_measure(), timeline.size() - 1);
  std::vector<std::pair<int, int>> ranked;  // How far around, and where.
  for (int end = 1; end <= last; ++end) {
    int left = end - 1;
    int right = end + 1;
    while (left > 0 && crossing[left] > crossing[end]) --left;
    while (right <= last && crossing[right] > crossing[end]) ++right;
    ranked.emplace_back(end == timeline.first_measure() ? timeline.size() : right - left, end);
  }
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<int, int>::first);
  ranked.resize(std::min(ranked.size(), most_ends));

  std::vector<int> ends = {0, timeline.size()};
  for (const auto& [width, end] : ranked) ends.push_back(end);
  std::ranges::sort(ends);
  return ends;
}

}  // namespace

Search::Search(const Timeline& timeline, const Setting& setting)
    : ends_(promising_ends(timeline)), ladders_(ends_.size()) {
  for (size_t to = 1; to < ends_.size(); ++to) {
    for (size_t from = 0; from < to; ++from)
      ladders_[to].push_back(ladder_of(timeline, {ends_[from], ends_[to]}, setting));
  }
}

double Search::least_bytes() const {
  std::vector<double> least(ends_.size(), unreachable);  // To get as far as each end.
  least[0] = 0;
  for (size_t to = 1; to < ends_.size(); ++to) {
    for (size_t from = 0; from < to; ++from) {
      for (const Rung& rung : ladders_[to][from])
        least[to] = std::min(least[to], std::max(least[from], rung.bytes));
    }
  }
  return least.back();
}

std::vector<Pick> Search::cheapest_within(double allowance) const {
  struct Way {
    double cost = unreachable;
    size_t from = 0;
    const Rung* rung = nullptr;
  };
  std::vector<Way> ways(ends_.size());  // The best to each end.
  ways[0].cost = 0;
  for (size_t to = 1; to < ends_.size(); ++to) {
    for (size_t from = 0; from < to; ++from) {
      for (const Rung& rung : ladders_[to][from]) {
        const double cost = ways[from].cost + rung.cost;
        if (rung.bytes <= allowance && cost < ways[to].cost) ways[to] = {cost, from, &rung};
      }
    }
  }
  std::vector<Pick> picks;
  for (size_t to = ends_.size() - 1; to > 0; to = ways[to].from)
    picks.insert(picks.begin(), {{ends_[ways[to].from], ends_[to]}, *ways[to].rung});
  return picks;
}

}  // namespace camshaft::tiling
