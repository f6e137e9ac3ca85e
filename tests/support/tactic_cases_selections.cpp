// The primitives that have no nest. Random integers lie in [0, 8), so they tie often.
#include <limits>

#include "ops/determinant.h"
#include "ops/histogram.h"
#include "ops/roi_align.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "ops/suppress.h"
#include "support/tactic_cases.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

using plan::Operand;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double endless = std::numeric_limits<double>::infinity();

Operand column_major(DType dtype, Shape shape) {
  std::vector<int> order = identity_permutation(static_cast<int>(shape.size()));
  std::ranges::reverse(order);
  return padded({dtype, std::move(shape)}, order, 1);
}

Operand listed(DType dtype, std::vector<int64_t> shape, const std::vector<double>& values) {
  return Operand::of_constant(tensor_of(dtype, std::move(shape), values));
}

void add_sort_cases(Cases& cases) {
  const Dim lists = Dim::symbol(0, "lists");
  const Dim length = Dim::symbol(1, "length");
  const Dim count = Dim::symbol(2, "count");
  cases.push_back(make_case(
      "sort_open", ops::Sort{count, true}, {row_major(DType::f32, {lists, length, 1})},
      row_major(DType::i64, {lists, count}),
      {{0, 5, 2}, {2, 0, 0}, {3, 1, 1}, {1, 2049, 2049}, {2, 9000, 3}, {1, 9000, 4200}, {4, 700, 300}}));
  const Dim bounded = Dim::symbol(1, "length", {0, 600});
  cases.push_back(
      make_case("sort_by_counting", ops::Sort{count, true}, {column_major(DType::i64, {lists, bounded, 1})},
                row_major(DType::i64, {lists, count}), {{2, 0, 0}, {3, 1, 1}, {2, 77, 30}, {1, 600, 600}}));
  cases.push_back(make_case("sort_many_short_lists", ops::Sort{2, true},
                            {column_major(DType::i8, {300, 7, 1})}, column_major(DType::i64, {300, 2})));
  cases.push_back(make_case("sort_wide_items", ops::Sort{length},
                            {column_major(DType::i64, {1, length, count})},
                            row_major(DType::i64, {1, length}), {{0, 9, 0}, {0, 2500, 3}}));
  cases.push_back(
      make_case("sort_special_values", ops::Sort{10},
                {listed(DType::f16, {1, 10, 1},
                        {0.0, -not_a_number, endless, -0.0, -2, not_a_number, 0.0, -endless, 1, -1})},
                row_major(DType::i64, {1, 10})));
}

void add_scan_cases(Cases& cases) {
  using enum ops::Scan::Kind;
  const Shape open = {Dim::symbol(0, "outer"), Dim::symbol(1, "length"), 1};
  cases.push_back(make_case("scan_open", ops::Scan{sum}, {row_major(DType::i64, open)},
                            row_major(DType::i64, open), {{0, 3}, {3, 0}, {2, 1}, {1, 30000}, {3, 1500}}));
  cases.push_back(make_case("scan_find", ops::Find{}, {row_major(DType::boolean, {open[1]})},
                            row_major(DType::i64, {open[1] + 1}), {{0, 0}, {0, 1}, {0, 30000}, {0, 700}}));
  cases.push_back(make_case("scan_side_by_side", ops::Scan{sum}, {row_major(DType::f32, {2, 100, 70})},
                            column_major(DType::f32, {2, 100, 70})));
  cases.push_back(make_case("scan_product", ops::Scan{product}, {column_major(DType::f64, {3, 40, 2})},
                            row_major(DType::f64, {3, 40, 2})));
  cases.push_back(
      make_case("scan_logarithms", ops::Scan{log_sum_exp},
                {listed(DType::f32, {3, 4, 1},
                        {-endless, -endless, 500, 501, 1, endless, endless, 2, -3, 2, not_a_number, 1})},
                row_major(DType::f32, {3, 4, 1})));
}

void add_scatter_cases(Cases& cases) {
  const Dim places = Dim::symbol(0, "places");
  const Dim count = Dim::symbol(1, "count");
  const auto add = [&](std::string name, ops::Scatter op, const Operand& data, const Operand& targets,
                       std::vector<Sizes> sizes = {{}}) {
    const Operand updates = row_major(data.dtype(), {targets.shape()[0], data.shape()[1]});
    cases.push_back(make_case(std::move(name), op, {data, targets, updates},
                              row_major(data.dtype(), data.shape()), std::move(sizes)));
  };
  add("scatter_sum_open", {Reduction::sum}, row_major(DType::f32, {places, 1}),
      row_major(DType::i64, {count}), {{0, 4}, {5, 0}, {6, 9000}, {20000, 100}});
  add("scatter_last_wins", {}, column_major(DType::f16, {7, 33}), row_major(DType::i64, {600}));
  add("scatter_max", {Reduction::max}, row_major(DType::i8, {9, 3}), row_major(DType::i64, {12}));
  add("scatter_strays", {Reduction::product}, row_major(DType::boolean, {5, 2}),
      listed(DType::i64, {6}, {4, -1, 0, 5, -1, 0x1p32 + 1}));
}

/// Boxes on a small grid, so that overlaps often equal the threshold exactly.
Operand crowded_boxes(int64_t sets, int64_t length) {
  const std::vector<double> draws = values_of(random_tensor(DType::i64, {sets * length, 6}, 7));
  std::vector<double> fields;
  for (auto draw = draws.begin(); draw != draws.end(); draw += 6) {
    const double top = draw[0] * 4 + draw[1];
    const double left = draw[2] * 4 + draw[3];
    fields.insert(fields.end(), {top, left, top + draw[4], left + draw[5], draw[4] * draw[5]});
  }
  return listed(DType::f32, {sets, length, 5}, fields);
}

void add_suppress_cases(Cases& cases) {
  const Dim lists = Dim::symbol(0, "lists");
  const Dim most = Dim::symbol(1, "most");
  cases.push_back(make_case(
      "suppress_open", ops::Suppress{most},
      {crowded_boxes(2, 2100), column_major(DType::f32, {2, lists, 2100}), listed(DType::f32, {}, {0.25})},
      row_major(DType::i64, {2, lists, most}), {{0, 4}, {2, 0}, {1, 2100}, {2, 200}}));
  cases.push_back(make_case(
      "suppress_pairs", ops::Suppress{most},
      {crowded_boxes(1, 603), column_major(DType::f32, {1, lists, 603}), listed(DType::f32, {}, {0.25})},
      row_major(DType::i64, {1, lists, most}), {{2, 50}, {1, 603}}));
  // Each box hides only the next, so every choice waits for the one before it. The last ones have no score.
  constexpr int links = 140;
  std::vector<double> chain;
  std::vector<double> scores;
  for (int k = 0; k < links; ++k) {
    chain.insert(chain.end(), {0, k * 1.0, 1, k + 2.0, 2});
    scores.push_back(k < 101 ? 1 : not_a_number);
  }
  cases.push_back(make_case("suppress_pairs_in_a_chain", ops::Suppress{links},
                            {listed(DType::f32, {1, links, 5}, chain),
                             listed(DType::f32, {1, 1, links}, scores), listed(DType::f32, {}, {0.25})},
                            row_major(DType::i64, {1, 1, links})));
  cases.push_back(make_case("suppress_ties_and_absent_scores", ops::Suppress{6},
                            {crowded_boxes(1, 6),
                             listed(DType::f32, {1, 2, 6},
                                    {1, not_a_number, 1, -endless, 2, 1, not_a_number, not_a_number,
                                     not_a_number, not_a_number, not_a_number, not_a_number}),
                             listed(DType::f32, {}, {0})},
                            column_major(DType::i64, {1, 2, 6})));
}

void add_roi_cases(Cases& cases) {
  const std::vector<double> regions = {0, 0,       9,   11,   -3.3, 7.1, 8.4, 9.9, 2.5, 2.5,          0,
                                       0, -4000,   -90, 8000, 200,  4,   4,   -3,  -2,  not_a_number, 1,
                                       2, endless, 1,   1,    4,    4};
  const Operand pictures = listed(DType::i64, {7}, {0, 1, 1, 0, 1, 0, 2});
  cases.push_back(
      make_case("roi_adaptive_mean", ops::RoiAlign{{2, 3}},
                {pixels(DType::f16, {2, 19, 9, 11}), listed(DType::f32, {7, 4}, regions), pictures},
                row_major(DType::f32, {7, 19, 2, 3})));
  cases.push_back(
      make_case("roi_fixed_mean", ops::RoiAlign{{7, 7}, 2},
                {pixels(DType::f16, {2, 136, 9, 11}), listed(DType::f32, {7, 4}, regions), pictures},
                row_major(DType::f16, {7, 136, 7, 7})));
  cases.push_back(
      make_case("roi_mean_to_pixels", ops::RoiAlign{{2, 3}, 3},
                {pixels(DType::f32, {2, 37, 1, 11}), listed(DType::f32, {7, 4}, regions), pictures},
                pixels(DType::f32, {7, 37, 2, 3})));
  cases.push_back(
      make_case("roi_fixed_max", ops::RoiAlign{{3, 2}, 2, false},
                {row_major(DType::f64, {2, 3, 9, 11}), listed(DType::f64, {7, 4}, regions), pictures},
                pixels(DType::f64, {7, 3, 3, 2})));
}

void add_histogram_cases(Cases& cases) {
  const Operand counts = row_major(DType::u32, {ops::Histogram::length});
  const Dim height = Dim::symbol(0, "height");
  cases.push_back(make_case("histogram_of_slice", ops::Histogram{},
                            {pixels(DType::f16, {2, 19, height, 11}, 5)}, counts, {{0}, {1}, {90}}));
  cases.push_back(make_case("histogram_of_infinity", ops::Histogram{},
                            {listed(DType::f32, {4}, {1, -endless, 0, 3e38})}, counts));
}

}  // namespace

void add_selection_cases(Cases& cases) {
  add_sort_cases(cases);
  add_scan_cases(cases);
  add_scatter_cases(cases);
  add_suppress_cases(cases);
  add_roi_cases(cases);
  add_histogram_cases(cases);
  const Dim matrices = Dim::symbol(0, "matrices");
  const Dim n = Dim::symbol(1, "n");
  cases.push_back(make_case("determinant_open", ops::Determinant{},
                            {column_major(DType::f32, {matrices, n, n})}, row_major(DType::f32, {matrices}),
                            {{0, 2}, {2, 0}, {40, 3}, {3, 20}}));
}

}  // namespace camshaft::testing
