#pragma once

#include <map>
#include <vector>

#include "tiling/links.h"

namespace camshaft::tiling {

/// The nodes from `begin` up to, but not including, `end`.
struct Span {
  int begin = 0;
  int end = 0;

  [[nodiscard]] bool contains(int position) const { return position >= begin && position < end; }
};

/// A graph's nodes by their position, and when each value is made and read. The graph must outlive it.
class Timeline {
 public:
  /// Open sizes count as `sizes`.
  Timeline(const Graph& graph, Sizes sizes);

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] const Sizes& sizes() const { return sizes_; }
  [[nodiscard]] int size() const { return static_cast<int>(nodes_.size()); }
  [[nodiscard]] const Node& node(int position) const { return *nodes_[position]; }
  /// Or `size()`. Sizes that a run measures cannot pass from part to part, so the last has all from here on.
  [[nodiscard]] int first_measure() const { return first_measure_; }

  /// -1 for an input or a constant.
  [[nodiscard]] int made_at(const Value& value) const { return lives_[value.id].made_at; }
  [[nodiscard]] int last_read(const Value& value) const { return lives_[value.id].last_read; }
  /// The last position that reads it, or a view of it.
  [[nodiscard]] int last_held(const Value& value) const { return lives_[value.id].last_held; }
  [[nodiscard]] double bytes(const Value& value) const { return lives_[value.id].bytes; }

  /// What a span reads and does not make, constants apart.
  [[nodiscard]] std::vector<const Value*> imports(Span span) const;
  /// What it gives to later nodes or to the caller. The last span gives the outputs that no node makes.
  [[nodiscard]] std::vector<const Value*> exports(Span span) const;

  /// `links_along`, worked out once.
  [[nodiscard]] const std::optional<std::vector<Link>>& links(int position, int axis) const;

 private:
  struct Life {
    int made_at = -1;
    int last_read = -1;
    int last_held = -1;
    double bytes = 0;
  };

  const Graph& graph_;
  Sizes sizes_;
  std::vector<const Node*> nodes_;
  int first_measure_ = 0;
  std::vector<Life> lives_;                                                     // By value id.
  mutable std::vector<std::map<int, std::optional<std::vector<Link>>>> links_;  // By position and axis.
};

/// Whether it lies in the caller's memory.
inline bool is_port(const Value& value) { return value.producer == nullptr || value.output_uses > 0; }

}  // namespace camshaft::tiling
