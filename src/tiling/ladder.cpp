#include "tiling/ladder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/numeric.h"
#include "ops/views.h"

namespace camshaft::tiling {
namespace {

constexpr double launch_cost = 256 << 10;
constexpr double most_tiles = 1 << 16;

Sweep::Tiles tiles_of(const Direction& direction, int64_t kept, const Sizes& sizes) {
  Sweep sweep = direction.sweep;
  sweep.most_kept = kept;
  return sweep.at(sizes);
}

class Climber {
 public:
  Climber(const Timeline& timeline, Span span, const Setting& setting)
      : timeline_(timeline), span_(span), setting_(setting), directions_(directions_of(timeline, span)) {
    for (const Value* value : timeline.imports(span)) passages_.push_back(item_of(*value));
    for (const Value* value : timeline.exports(span)) passages_.push_back(item_of(*value));
    for (int position = 0; position < span.end; ++position) {
      const Value& value = *timeline.node(position).output();
      const int last = timeline.last_read(value);
      if (is_port(value)) continue;
      if (last >= (span.contains(position) ? span.end : span.begin)) {
        held_bytes_ += timeline.bytes(value);
      } else if (span.contains(position) && !ops::is_view(value.producer->op)) {
        inner_.push_back(item_of(value));
      }
    }
  }

  [[nodiscard]] std::vector<Rung> run() const {
    // Smaller tiles would save next to nothing.
    const double least_bytes = held_bytes_ + std::max((held_bytes_ + setting_.weight_bytes) / 32, 4096.0);
    std::vector<int64_t> whole;
    for (const Direction& direction : directions_) whole.push_back(direction.sweep.most_kept);
    std::vector<Rung> rungs;
    for (std::optional<Estimate> at = estimate(whole); at; at = descend(*at)) {
      rungs.push_back(at->rung);
      if (at->rung.bytes <= least_bytes) break;
    }
    return rungs;
  }

 private:
  struct Item {
    const Value* value;
    std::vector<double> shares;  // What a period takes of it, by direction.
  };

  struct Estimate {
    Rung rung;
    double tiles = 1;
    double volume = 0;  // Of all the tensors of one tile.
  };

  [[nodiscard]] Item item_of(const Value& value) const {
    Item item = {&value};
    for (const Direction& direction : directions_) {
      const auto [axis, rate] = direction.of(value);
      item.shares.push_back(rate == 0
                                ? 0
                                : static_cast<double>(rate) /
                                      static_cast<double>(value.shape()[axis].evaluate(timeline_.sizes())));
    }
    return item;
  }

  [[nodiscard]] Estimate estimate(const std::vector<int64_t>& kept) const {
    Estimate result = {{kept, held_bytes_}};
    std::vector<double> cuts;
    for (size_t k = 0; k < directions_.size(); ++k) {
      const Sweep::Tiles tiles = tiles_of(directions_[k], kept[k], timeline_.sizes());
      cuts.push_back(static_cast<double>(tiles.cut));
      result.tiles *= static_cast<double>(tiles.count);
    }
    const auto bytes_of = [&](const Item& item) {
      double bytes = timeline_.bytes(*item.value);
      for (size_t k = 0; k < cuts.size(); ++k) bytes *= 1 - cuts[k] * item.shares[k];
      result.volume += bytes;
      return bytes;
    };

    double copied = 0;
    for (const Item& item : passages_) {
      const double bytes = bytes_of(item);
      const bool is_cropped = bytes < timeline_.bytes(*item.value);
      result.rung.bytes += bytes * setting_.slots_for(*item.value, is_cropped);
      if (is_cropped) copied += bytes;
    }
    std::vector<double> alive(span_.end - span_.begin + 1);  // First as changes.
    for (const Item& item : inner_) {
      const double bytes = bytes_of(item);
      alive[timeline_.made_at(*item.value) - span_.begin] += bytes;
      alive[std::min(timeline_.last_held(*item.value) + 1, span_.end) - span_.begin] -= bytes;
    }
    std::partial_sum(alive.begin(), alive.end(), alive.begin());
    result.rung.bytes += std::ranges::max(alive);
    result.rung.cost =
        result.tiles * (result.volume + 2 * copied + launch_cost * static_cast<double>(alive.size()));
    return result;
  }

  /// A fifth more tiles along one direction. None once the margins would be three quarters of a crop.
  [[nodiscard]] std::optional<Estimate> refine(const Estimate& from, size_t k) const {
    const Direction& direction = directions_[k];
    const int64_t periods = direction.sweep.most_kept;
    const int64_t margins = direction.sweep.lead + direction.sweep.trail;
    std::vector<int64_t> kept = from.rung.kept;
    const int64_t more = ceil_div(ceil_div(periods, kept[k]) * 6, 5);
    const int64_t limit = std::min({kept[k] - 1, ceil_div(periods, more), periods - margins - 1});
    if (limit < std::max<int64_t>(ceil_div(margins, 3), 1)) return std::nullopt;
    kept[k] = tiles_of(direction, limit, timeline_.sizes()).kept;
    Estimate finer = estimate(kept);
    return finer.tiles <= most_tiles && finer.volume < from.volume ? std::optional(std::move(finer))
                                                                   : std::nullopt;
  }

  /// The batch while it lasts, and then whichever direction costs least for what it saves.
  [[nodiscard]] std::optional<Estimate> descend(const Estimate& from) const {
    const auto price = [&](const Estimate& to) {
      return std::log(to.rung.cost / from.rung.cost) / std::log(from.volume / to.volume);
    };
    std::optional<Estimate> best;
    for (size_t k = 0; k < directions_.size(); ++k) {
      std::optional<Estimate> finer = refine(from, k);
      if (finer && directions_[k].is_batch) return finer;
      // Outer axes win near ties, because their crops have longer runs.
      if (finer && (!best || price(*finer) < price(*best) - 0.01)) best = std::move(finer);
    }
    return best;
  }

  const Timeline& timeline_;
  Span span_;
  const Setting& setting_;
  std::vector<Direction> directions_;
  std::vector<Item> passages_;
  std::vector<Item> inner_;
  double held_bytes_ = 0;  // Of whole tensors between parts.
};

}  // namespace

std::vector<Rung> ladder_of(const Timeline& timeline, Span span, const Setting& setting) {
  return Climber(timeline, span, setting).run();
}

std::vector<Direction> directions_at(const Timeline& timeline, Span span, const Rung& rung) {
  std::vector<Direction> cut;
  bool is_tiled = false;
  for (size_t k = 0; Direction & direction : directions_of(timeline, span)) {
    const int64_t kept = rung.kept[k++];
    const bool shrinks = std::exchange(direction.sweep.most_kept, kept) > kept;
    is_tiled |= shrinks;
    // An open batch may come larger than it was budgeted for, and then only adds tiles.
    if (shrinks || (direction.is_batch && !direction.sweep.periods.is_constant()))
      cut.push_back(std::move(direction));
  }
  return is_tiled ? cut : std::vector<Direction>();
}

}  // namespace camshaft::tiling
