#include "ir/expr.h"

#include <gmock/gmock.h>

#include "ir/op.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Tells types, zeros of either sign and NaN apart.
std::string text_of(const Scalar& value) {
  return std::isnan(value_as<double>(value)) ? "nan" : Expr::literal(value).str();
}

Scalar value_of(const Expr& expr, std::span<const Tensor> inputs, const Sizes& sizes) {
  Tensor output(expr.type(), {});
  evaluate_nest({.body = expr}, {inputs, std::span(&output, 1), sizes});
  return read_element(output, 0);
}

/// The forms in which an operand can reach a call: as data, as a constant and, if it is small, as a size.
std::vector<Expr> forms_of(const Scalar& value, int slot) {
  std::vector<Expr> forms = {Expr::load(slot, type_of(value), Indices{}), Expr::literal(value)};
  if (const auto* size = std::get_if<int64_t>(&value); size != nullptr && *size > -9 && *size < 9)
    forms.emplace_back(Dim::symbol(slot, "n", {*size - 1, *size + 1}));
  return forms;
}

void check_folding(Fn fn, const Scalar& a, const Scalar& b) {
  const std::array values = {a, b};
  std::vector<Tensor> inputs;
  for (const Scalar& value : values) write_element(inputs.emplace_back(type_of(value), Sizes{}), 0, value);
  const Sizes sizes = {value_as<int64_t>(a), value_as<int64_t>(b)};
  const std::string expected = text_of(compute(fn, std::span(values).first(arity_of(fn))));
  for (const Expr& x : forms_of(a, 0)) {
    for (const Expr& y : forms_of(b, 1)) {
      const Expr folded = arity_of(fn) == 1 ? call(fn, x) : call(fn, x, y);
      ASSERT_EQ(text_of(value_of(folded, inputs, sizes)), expected)
          << fmt::format("{} of {} and {} became {}", name_of(fn), text_of(a), text_of(b), folded);
    }
  }
}

TEST(Expr, FoldingNeverChangesAValue) {
  const std::array numbers = {0.0, -0.0,   1.0,      -1.0,      2.0,         -7.0,
                              3.0, 0x1p40, infinity, -infinity, not_a_number};
  for (int code = 0; code < static_cast<int>(Fn::select); ++code) {
    const auto fn = static_cast<Fn>(code);
    for (const DType type : {DType::boolean, DType::i64, DType::u64, DType::f32, DType::f64}) {
      if (!accepts(fn, type)) continue;
      for (const double a : numbers) {
        for (const double b : std::span(numbers).first(arity_of(fn) == 1 ? 1 : numbers.size()))
          ASSERT_NO_FATAL_FAILURE(check_folding(fn, cast(a, type), cast(b, type)));
      }
    }
  }
}

TEST(Scalar, IntegersWrapAndNeverTrap) {
  const auto on = [](Fn fn, int64_t a, int64_t b) {
    return std::get<int64_t>(compute(fn, std::array<Scalar, 2>{a, b}));
  };
  EXPECT_EQ(on(Fn::divide, -7, 2), -3);
  EXPECT_EQ(on(Fn::remainder, -7, 2), -1);
  EXPECT_EQ(on(Fn::modulo, -7, 2), 1);
  EXPECT_EQ(on(Fn::modulo, 7, -2), -1);
  EXPECT_EQ(on(Fn::divide, 5, 0), 0);
  EXPECT_EQ(on(Fn::divide, INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(on(Fn::add, INT64_MAX, 1), INT64_MIN);
  EXPECT_EQ(on(Fn::power, -3, 3), -27);
  EXPECT_EQ(on(Fn::power, -1, -3), -1);
  EXPECT_EQ(on(Fn::power, 2, -1), 0);
  EXPECT_EQ(on(Fn::shift_left, 1, 64), 0);
  EXPECT_EQ(on(Fn::shift_right, -8, 70), -1);
}

TEST(Scalar, FloatsRoundToEvenAndKeepNaN) {
  const auto on = [](Fn fn, double a, double b) {
    return std::get<double>(compute(fn, std::array<Scalar, 2>{a, b}));
  };
  EXPECT_EQ(on(Fn::round, 2.5, 0), 2);
  EXPECT_EQ(on(Fn::modulo, -1, 0.75), 0.5);
  EXPECT_EQ(on(Fn::sigmoid, -1e4, 0), 0);
  for (const Fn fn : {Fn::min, Fn::max})
    EXPECT_TRUE(std::isnan(on(fn, 1, not_a_number)) && std::isnan(on(fn, not_a_number, 1)));
  EXPECT_EQ(cast(2049.0, DType::f16), Scalar(2048.0F));
  EXPECT_EQ(cast(int64_t{200}, DType::i8), Scalar(int64_t{-56}));
}

TEST(Expr, IndexArithmeticStaysSymbolic) {
  const Dim n = Dim::symbol(0, "n");
  const Dim i = Dim::index(0, n);
  EXPECT_EQ(((Expr(i) * 4 + 2) / 4).str(), "i0");
  EXPECT_EQ(inside(Indices{i}, Shape{n}).str(), "true:bool");
  EXPECT_EQ(inside(Indices{i - 1}, Shape{n}).str(), "less_equal(0, i0-1)");
  EXPECT_EQ(Expr::load(0, DType::f16, Indices{i + 1}).at(Indices{6}).str(), "in0[7]");
}

TEST(Expr, SharedOperandsAreVisitedOnce) {
  const auto tower = [] {
    Expr top = Expr::result();
    for (int level = 0; level < 200; ++level) top = top + top;
    return top;
  };
  EXPECT_TRUE(tower() == tower());
  EXPECT_EQ(post_order(tower()).size(), 201U);
  EXPECT_LT(tower().str().size(), 6000U);
  EXPECT_FALSE(Expr::literal(0.0F) == Expr::literal(-0.0F));
}

TEST(Expr, ANegatedConditionSwapsTheArms) {
  const Expr x = Expr::result(0);
  const Expr y = Expr::result(1);
  EXPECT_EQ(select(!(x < y), x, y), select(x < y, y, x));
}

TEST(Expr, TypesMustAgree) {
  EXPECT_EQ(error_from(Error::Kind::model, [] { Expr::result() + Expr::result(0, DType::i32); }),
            "add cannot mix f32 with i64");
  EXPECT_EQ(error_from(Error::Kind::model, [] { call(Fn::exp, Expr::literal(true)); }),
            "exp is not defined on bool");
}

TEST(Rewriting, ChangesEachPartOnceEvenIfItsParentFoldsAway) {
  const Dim i = Dim::index(0, 8);
  const Dim j = Dim::index(0, 2);
  EXPECT_EQ(select(Expr(i) < 4, i, Dim(0)).at(Indices{j + 1}), Expr(j + 1));

  const Expr condition = Expr::load(0, DType::boolean, Indices{i});
  const Expr chosen = select(condition, Expr::load(1, DType::f32, Indices{i}), Expr::literal(0.0F));
  const auto next_slot = [&](const Expr& expr) {
    if (expr.kind() != Expr::Kind::load) return expr;
    return expr == condition ? Expr::literal(true) : Expr::load(expr.slot() + 1, DType::f32, Indices{i});
  };
  EXPECT_EQ(rewrite(chosen, next_slot), Expr::load(2, DType::f32, Indices{i}));
}

}  // namespace
}  // namespace camshaft::testing
