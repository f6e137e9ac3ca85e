#pragma once

#include <array>
#include <functional>
#include <vector>

#include "ir/op.h"
#include "ops/window.h"

namespace camshaft::ops {

/// Chains of depthwise filters over one f32 input, `[batch, channels, height, width]`, whose intermediates
/// are never stored. Without `planes` it has one chain, and gives what comes out of that. With them it gives
/// `[batch, planes, ...]`, worked out from reductions over the channels.
///
/// The second input is the table, with a row for each channel. For each filter in turn a row holds the
/// weights, a line of taps at a time, and then the parameters. Each of these starts at a multiple of `run`.
struct Stencil {
  static constexpr std::string_view name = "Stencil";
  static constexpr int64_t run = 4;
  /// Within these limits, a tile fits the shared memory of every GPU.
  static constexpr int64_t most_reach = 64;
  static constexpr int64_t most_combined_reach = 72;  // Of the two axes together.
  static constexpr int64_t most_columns = 1536;

  /// A filter's expressions load nothing. They are made of these two.
  static Expr sum() { return Expr::result(); }
  static Expr parameter(int number) { return Expr::result(1 + number); }

  struct Filter {
    Window window;  // With no stride or dilation, and with constant padding that is less than its size.
    int parameters = 0;
    Expr step = sum();  // What the next filter reads.
    std::vector<Statistic> totals;

    [[nodiscard]] int64_t line_columns() const;
    [[nodiscard]] int64_t weight_columns() const { return window[0].size * line_columns(); }
    [[nodiscard]] int64_t columns() const;
    [[nodiscard]] std::string str() const;
  };
  using Chain = std::vector<Filter>;

  /// Along one axis, the part of a chain's input or intermediate that a tile of its result depends on.
  struct Halo {
    int64_t lead = 0;    // It starts this far before the tile,
    int64_t reach = 0;   // and is this much longer.
    int64_t growth = 0;  // The tensor is this much longer than the input, and reads as zero beyond.
  };
  using Halos = std::array<Halo, 2>;

  /// A filter, with what follows from its place among the others.
  struct Stage {
    const Filter* filter;
    Halos input, output;
    int64_t column;  // Its first in the table.
    int first_total;
  };

  std::vector<Chain> chains;
  std::vector<Expr> planes;  // `Expr::result(k)` is total k, counting through all the filters.
  Window window;             // All the chains as one: what an element of the output depends on.

  /// The chains must all change the input's size alike.
  static Stencil of(std::vector<Chain> chains, std::vector<Expr> planes = {});

  /// By chain. They point into this.
  [[nodiscard]] std::vector<std::vector<Stage>> stages() const;
  [[nodiscard]] int64_t columns() const;
  [[nodiscard]] int totals() const;
  [[nodiscard]] bool is_within_limits() const;

  [[nodiscard]] TensorType infer(std::span<const TensorType> inputs) const;
  void reference(const Evaluation& call) const;
  [[nodiscard]] std::string str() const;
};

/// `expr` with `replacement(k)` for each `Expr::result(k)`.
Expr with_results(const Expr& expr, const std::function<Expr(int)>& replacement);

}  // namespace camshaft::ops
