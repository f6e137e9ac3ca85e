#include "video/cluster.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/numeric.h"

namespace camshaft::video {
namespace {

using Boxes = std::vector<Candidate>;
using BoxSpan = std::span<const Candidate>;

/// Keeps the order of equals. A crowded frame has thousands of boxes, which a radix sort orders several times
/// faster than comparisons do.
template <class Key>
Boxes sorted_by(BoxSpan boxes, const Key& key_of) {
  struct Entry {
    uint32_t key;
    uint32_t number;
  };
  std::vector<Entry> entries(boxes.size());
  std::array<std::array<uint32_t, 256>, 4> counts{};
  for (uint32_t k = 0; k < entries.size(); ++k) {
    entries[k] = {key_of(boxes[k]), k};
    for (int digit = 0; digit < 4; ++digit) ++counts[digit][entries[k].key >> 8 * digit & 255];
  }
  std::vector<Entry> sorted(boxes.size());
  for (int digit = 0; digit < 4; ++digit) {
    std::array<uint32_t, 256>& places = counts[digit];
    if (std::ranges::count(places, boxes.size()) > 0) continue;
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (const Entry& entry : entries) sorted[places[entry.key >> 8 * digit & 255]++] = entry;
    entries.swap(sorted);
  }
  Boxes result(boxes.size());
  std::ranges::transform(entries, result.begin(), [&](const Entry& entry) { return boxes[entry.number]; });
  return result;
}

/// By falling score.
Boxes ranked(BoxSpan boxes) {
  return sorted_by(boxes, [](const Candidate& box) {
    const auto bits = std::bit_cast<uint32_t>(box.score + 0.0F);
    return bits >> 31 != 0 ? bits : bits ^ 0x7fffffff;
  });
}

// Negative for boxes that lie apart.
float shared_width(const Candidate& a, const Candidate& b) {
  return std::min(a.right, b.right) - std::max(a.left, b.left);
}
float shared_height(const Candidate& a, const Candidate& b) {
  return std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
}

float intersection_over_union(const Candidate& a, const Candidate& b) {
  const float shared = std::max(shared_width(a, b), 0.0F) * std::max(shared_height(a, b), 0.0F);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// Finds the boxes that overlap another without visiting each. The picture is cut into bands along both axes,
/// and for each band a bit for each box says whether it starts by that band, and whether it reaches it.
class OverlapIndex {
 public:
  /// A search finds none of `boxes` until it is admitted.
  explicit OverlapIndex(BoxSpan boxes)
      : boxes_(boxes),
        admitted_(ceil_div<size_t>(boxes.size(), 64)),
        near_(admitted_.size()),
        across_(boxes, &Candidate::left, &Candidate::right),
        down_(boxes, &Candidate::top, &Candidate::bottom) {}

  void admit(size_t number) { admitted_[number / 64] |= uint64_t{1} << number % 64; }

  /// Whether the IoU of this box and any earlier one that was admitted is above `threshold`.
  bool overlaps(size_t number, float threshold) {
    // Both of these first tests leave room for rounding. Such a box covers more than that share of each side.
    const Candidate box = boxes_[number];
    const float share = 0.99F * threshold;
    const auto [starts_x, reaches_x] =
        across_.around(box.left + share * box.width(), box.right - share * box.width());
    const auto [starts_y, reaches_y] =
        down_.around(box.top + share * box.height(), box.bottom - share * box.height());
    size_t count = 0;
    for (size_t word = 0; word <= number / 64; ++word) {
      near_[count] = {admitted_[word] & starts_x[word] & reaches_x[word] & starts_y[word] & reaches_y[word],
                      64 * word};
      count += near_[count].bits != 0 ? 1 : 0;
    }
    // This takes one bit in each turn, and has no branch that goes now one way and now the other.
    while (count > 0) {
      auto& [bits, first] = near_[count - 1];
      const Candidate& other = boxes_[first + std::countr_zero(bits)];
      bits &= bits - 1;
      count -= bits == 0 ? 1 : 0;
      const float shared = shared_width(box, other) * shared_height(box, other);
      if (shared * (1 + share) > share * (box.area() + other.area()) &&
          intersection_over_union(box, other) > threshold)
        return true;
    }
    return false;
  }

 private:
  class Bands {
   public:
    Bands(BoxSpan boxes, float Candidate::* start, float Candidate::* end)
        : words_(ceil_div<size_t>(boxes.size(), 64)), starts_by_(count * words_), reaches_(count * words_) {
      float extent = 1;
      for (const Candidate& box : boxes) extent = std::max(extent, box.*end);
      per_pixel_ = (count - 1) / extent;
      for (size_t k = 0; k < boxes.size(); ++k) {
        starts_by_[band_of(boxes[k].*start) * words_ + k / 64] |= uint64_t{1} << k % 64;
        reaches_[band_of(boxes[k].*end) * words_ + k / 64] |= uint64_t{1} << k % 64;
      }
      for (size_t k = words_; k < starts_by_.size(); ++k) starts_by_[k] |= starts_by_[k - words_];
      for (size_t k = reaches_.size() - words_; k > 0; --k) reaches_[k - 1] |= reaches_[k - 1 + words_];
    }

    /// The bits of the boxes that may start by `to`, and of those that may reach `from`.
    [[nodiscard]] std::pair<const uint64_t*, const uint64_t*> around(float from, float to) const {
      return {&starts_by_[band_of(to) * words_], &reaches_[band_of(from) * words_]};
    }

   private:
    static constexpr int count = 128;

    [[nodiscard]] int band_of(float position) const {
      return std::min(static_cast<int>(std::max(position, 0.0F) * per_pixel_), count - 1);
    }

    size_t words_;
    float per_pixel_;
    std::vector<uint64_t> starts_by_;
    std::vector<uint64_t> reaches_;
  };

  struct Word {
    uint64_t bits;
    size_t first;
  };

  BoxSpan boxes_;
  std::vector<uint64_t> admitted_;
  std::vector<Word> near_;
  Bands across_;
  Bands down_;
};

/// Of boxes that are ranked. A negative `most` is no limit.
Boxes suppress(BoxSpan boxes, float threshold, int most) {
  OverlapIndex index(boxes);
  Boxes kept;
  kept.reserve(boxes.size());
  for (size_t k = 0; k < boxes.size() && std::cmp_not_equal(kept.size(), most); ++k) {
    if (index.overlaps(k, threshold)) continue;
    index.admit(k);
    kept.push_back(boxes[k]);
  }
  return kept;
}

/// Joins each box that `spreads` to those that it `links` with. The first of a group is its best that
/// spreads.
template <class Links, class Spreads>
std::vector<Boxes> linked_groups(BoxSpan boxes, const Links& links, const Spreads& spreads) {
  std::vector<Boxes> groups;
  std::vector<bool> is_taken(boxes.size());
  for (size_t seed = 0; seed < boxes.size(); ++seed) {
    if (is_taken[seed] || !spreads(boxes[seed])) continue;
    is_taken[seed] = true;
    Boxes group = {boxes[seed]};
    for (size_t next = 0; next < group.size(); ++next) {
      if (next > 0 && !spreads(group[next])) continue;
      for (size_t other = 0; other < boxes.size(); ++other) {
        if (is_taken[other] || !links(group[next], boxes[other])) continue;
        is_taken[other] = true;
        group.push_back(boxes[other]);
      }
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

/// It has the score of the best.
template <class Weight>
Candidate mean_of(BoxSpan group, const Weight& weight_of) {
  const auto mean = [&](float Candidate::* edge) {
    double sum = 0;
    double weights = 0;
    for (const Candidate& box : group) {
      sum += weight_of(box) * box.*edge;
      weights += weight_of(box);
    }
    return static_cast<float>(sum / weights);
  };
  return {mean(&Candidate::left),
          mean(&Candidate::top),
          mean(&Candidate::right),
          mean(&Candidate::bottom),
          std::ranges::max(group, {}, &Candidate::score).score,
          group[0].class_id};
}

/// After OpenCV's groupRectangles: averages boxes whose edges lie close, and drops a small group and one that
/// lies inside a stronger.
Boxes group_rectangles(BoxSpan boxes, const ClassAttributes& attributes) {
  const float eps = attributes.eps;
  const auto is_alike = [&](const Candidate& a, const Candidate& b) {
    const float slack = eps * (std::min(a.width(), b.width()) + std::min(a.height(), b.height())) / 2;
    return std::max({std::abs(a.left - b.left), std::abs(a.top - b.top), std::abs(a.right - b.right),
                     std::abs(a.bottom - b.bottom)}) <= slack;
  };
  std::vector<std::pair<Candidate, size_t>> means;
  for (const Boxes& group : linked_groups(boxes, is_alike, [](const Candidate&) { return true; })) {
    if (std::cmp_greater(group.size(), attributes.group_threshold))
      means.emplace_back(mean_of(group, [](const Candidate&) { return 1.0; }), group.size());
  }
  Boxes kept;
  for (const auto& inner : means) {
    const auto swallows = [&](const std::pair<Candidate, size_t>& outer) {
      const auto& [a, few] = inner;
      const auto& [b, many] = outer;
      return &outer != &inner && (few < 3 || many > std::max<size_t>(few, 3)) &&
             std::max(b.left - a.left, a.right - b.right) <= eps * b.width() &&
             std::max(b.top - a.top, a.bottom - b.bottom) <= eps * b.height();
    };
    if (std::ranges::none_of(means, swallows)) kept.push_back(inner.first);
  }
  return kept;
}

/// DBSCAN, with 1 - IoU as the distance. It gives each cluster's mean if it `merges`, and else its members.
Boxes dense_clusters(BoxSpan boxes, const ClassAttributes& attributes, bool merges) {
  constexpr float most_side_per_member = 60;  // A large object has many cells to report it.
  if (attributes.min_boxes == 0) return {boxes.begin(), boxes.end()};
  const auto is_near = [&](const Candidate& a, const Candidate& b) {
    return 1 - intersection_over_union(a, b) <= attributes.eps;
  };
  const auto is_core = [&](const Candidate& box) {
    return std::ranges::count_if(boxes, [&](const Candidate& other) { return is_near(box, other); }) >=
           attributes.min_boxes;
  };
  const auto weight_of = [](const Candidate& box) { return std::max<double>(box.score, 1e-9); };
  Boxes kept;
  for (const Boxes& group : linked_groups(boxes, is_near, is_core)) {
    const Candidate mean = mean_of(group, weight_of);
    double score = 0;
    for (const Candidate& box : group) score += box.score;
    if (score < attributes.dbscan_min_score ||
        std::sqrt(mean.area()) > most_side_per_member * static_cast<float>(group.size()))
      continue;
    if (merges) {
      kept.push_back(mean);
    } else {
      kept.insert(kept.end(), group.begin(), group.end());
    }
  }
  return ranked(kept);
}

/// Both what it takes and what it gives are ranked.
Boxes cluster_class(BoxSpan boxes, ClusterMode mode, const ClassAttributes& attributes) {
  switch (mode) {
    case ClusterMode::group_rectangles:
      // With nothing to group by, this is what DeepStream's usual builds do for the mode.
      return attributes.group_threshold > 0 ? group_rectangles(boxes, attributes) : suppress(boxes, 0.5F, 20);
    case ClusterMode::dbscan: return dense_clusters(boxes, attributes, true);
    case ClusterMode::nms: return suppress(boxes, attributes.nms_iou_threshold, attributes.topk);
    case ClusterMode::dbscan_nms:
      return suppress(dense_clusters(boxes, attributes, false), attributes.nms_iou_threshold,
                      attributes.topk);
    case ClusterMode::none: break;
  }
  return {boxes.begin(), boxes.end()};
}

}  // namespace

void cluster(std::vector<Candidate>& candidates, const Config& config) {
  if (!std::ranges::is_sorted(candidates, {}, &Candidate::class_id))
    candidates =
        sorted_by(candidates, [](const Candidate& box) { return static_cast<uint32_t>(box.class_id); });
  Boxes kept;
  for (auto first = candidates.begin(); first != candidates.end();) {
    const auto end =
        std::ranges::upper_bound(first, candidates.end(), first->class_id, {}, &Candidate::class_id);
    const ClassAttributes& attributes = config.attributes_of(first->class_id);
    Boxes own = cluster_class(ranked({first, end}), config.cluster_mode, attributes);
    if (config.cluster_mode != ClusterMode::none)
      std::erase_if(own,
                    [&](const Candidate& box) { return box.score <= attributes.post_cluster_threshold; });
    if (attributes.topk >= 0) own.resize(std::min<size_t>(own.size(), attributes.topk));
    kept.insert(kept.end(), own.begin(), own.end());
    first = end;
  }
  candidates = std::move(kept);
}

}  // namespace camshaft::video
