#include "video/cluster.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace camshaft::video {
namespace {

using Boxes = std::vector<Candidate>;
using BoxSpan = std::span<const Candidate>;

/// By class and then by falling score, keeping the order of equals. A crowded frame has thousands, which a
/// radix sort orders several times faster than comparisons do.
void rank(Boxes& boxes) {
  const auto key_of = [](const Candidate& box) {
    const auto bits = std::bit_cast<uint32_t>(box.score + 0.0F);
    return static_cast<uint64_t>(box.class_id) << 32 | (bits >> 31 != 0 ? bits : bits ^ 0x7fffffff);
  };
  uint64_t varying = 0;
  for (const Candidate& box : boxes) varying |= key_of(box) ^ key_of(boxes[0]);
  Boxes sorted(boxes.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if ((varying >> shift & 255) == 0) continue;
    std::array<uint32_t, 256> places{};
    for (const Candidate& box : boxes) ++places[key_of(box) >> shift & 255];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (const Candidate& box : boxes) sorted[places[key_of(box) >> shift & 255]++] = box;
    boxes.swap(sorted);
  }
}

float intersection_over_union(const Candidate& a, const Candidate& b) {
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float shared = std::max(width, 0.0F) * std::max(height, 0.0F);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// Boxes that can be searched for overlaps without visiting each. The picture is cut into bands along both
/// axes, and for each band a bit for each box says whether it starts by that band, and whether it reaches it.
class OverlapIndex {
 public:
  /// For some of `all`.
  explicit OverlapIndex(BoxSpan all) {
    float right = 1;
    float bottom = 1;
    for (const Candidate& box : all) {
      right = std::max(right, box.right);
      bottom = std::max(bottom, box.bottom);
    }
    bands_per_x_ = bands / right;
    bands_per_y_ = bands / bottom;
  }

  [[nodiscard]] const Boxes& boxes() const { return boxes_; }

  void add(const Candidate& box) {
    if (boxes_.size() % 64 == 0) pages_.emplace_back();
    const uint64_t bit = uint64_t{1} << boxes_.size() % 64;
    pages_.back().across.mark(band_of(box.left * bands_per_x_), band_of(box.right * bands_per_x_), bit);
    pages_.back().down.mark(band_of(box.top * bands_per_y_), band_of(box.bottom * bands_per_y_), bit);
    boxes_.push_back(box);
  }

  /// Whether the IoU of `box` and any in here is above `threshold`.
  [[nodiscard]] bool overlaps(const Candidate& box, float threshold) const {
    // Such a box covers more than that share of its width and of its height. A tenth is left for rounding.
    const float margin_x = 0.9F * threshold * box.width();
    const float margin_y = 0.9F * threshold * box.height();
    const int left = band_of((box.left + margin_x) * bands_per_x_);
    const int right = band_of((box.right - margin_x) * bands_per_x_);
    const int top = band_of((box.top + margin_y) * bands_per_y_);
    const int bottom = band_of((box.bottom - margin_y) * bands_per_y_);
    for (size_t page = 0; page < pages_.size(); ++page) {
      const auto& [across, down] = pages_[page];
      uint64_t near =
          across.starts_by[right] & across.reaches[left] & down.starts_by[bottom] & down.reaches[top];
      for (; near != 0; near &= near - 1) {
        if (intersection_over_union(box, boxes_[64 * page + std::countr_zero(near)]) > threshold) return true;
      }
    }
    return false;
  }

 private:
  static constexpr int bands = 32;

  struct Bands {
    std::array<uint64_t, bands> starts_by{};
    std::array<uint64_t, bands> reaches{};

    void mark(int first, int last, uint64_t bit) {
      for (int band = first; band < bands; ++band) starts_by[band] |= bit;
      for (int band = 0; band <= last; ++band) reaches[band] |= bit;
    }
  };

  /// For 64 boxes.
  struct Page {
    Bands across;
    Bands down;
  };

  static int band_of(float position) {
    return position > 0 ? static_cast<int>(std::min(position, bands - 1.0F)) : 0;
  }

  float bands_per_x_;
  float bands_per_y_;
  Boxes boxes_;
  std::vector<Page> pages_;
};

/// A negative `most` is no limit.
Boxes suppress(BoxSpan ranked, float threshold, int most) {
  OverlapIndex kept(ranked);
  for (const Candidate& box : ranked) {
    if (std::cmp_equal(kept.boxes().size(), most)) break;
    if (!kept.overlaps(box, threshold)) kept.add(box);
  }
  return kept.boxes();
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
  rank(kept);
  return kept;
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
  rank(candidates);
  Boxes kept;
  for (auto first = candidates.begin(); first != candidates.end();) {
    const auto end =
        std::ranges::upper_bound(first, candidates.end(), first->class_id, {}, &Candidate::class_id);
    const ClassAttributes& attributes = config.attributes_of(first->class_id);
    Boxes own = cluster_class({first, end}, config.cluster_mode, attributes);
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
