// Changes of element type.
#include <limits>

#include "base/small_types.h"
#include "ir/saturation.h"
#include "onnx/operators.h"
#include "ops/bit_cast.h"

namespace camshaft::onnx {
namespace {

/// To f8e8m0. ONNX leaves negative numbers open, and its reference takes their magnitude.
Expr power_of_two(const Expr& given, std::string_view rounding, bool saturates) {
  const Expr x = call(Fn::abs, is_float(given.type()) ? given : given.cast_to(DType::f64));
  const auto [least, most] = range_of_small(DType::f8e8m0);
  const Expr bounded = min(max(x, least), most);
  Expr power = bounded.cast_to(DType::f8e8m0).cast_to(x.type());
  if (rounding == "up") power = select(power < bounded, power * 2, power);
  if (rounding == "down") power = select(power > bounded, power * 0.5, power);
  const Expr nan = Expr::number(std::numeric_limits<double>::quiet_NaN(), x.type());
  return (saturates ? power : select(equal(x, bounded), power, nan)).cast_to(DType::f8e8m0);
}

/// ONNX leaves a float that is out of range open. It becomes zero, as in NumPy's ml_dtypes.
Expr small_integer(const Expr& x, DType dtype) {
  const auto [least, most] = range_of_small(dtype);
  return select((x > least - 1) & (x < most + 1), x, Expr::number(0, x.type())).cast_to(dtype);
}

Results cast_as(Site& site, DType dtype) {
  Value* x = site.input(0);
  const bool saturates = site.flag("saturate", true);
  const std::string_view rounding = site.choice("round_mode", {"up", "down", "nearest"});
  const bool is_fp8 = is_float(dtype) && bit_width_of(dtype) == 8;
  const bool is_truncated = is_small(dtype) && !is_float(dtype) && is_float(x->dtype());
  if (!is_fp8 && !is_truncated) return site.cast(x, dtype);
  return site.map({dtype, x->shape()}, [&](Operands& in, const Indices& at) {
    const Expr element = in.load(x, at);
    if (is_truncated) return small_integer(element, dtype);
    if (dtype == DType::f8e8m0) return power_of_two(element, rounding, saturates);
    return saturates ? saturate(element, dtype) : element.cast_to(dtype);
  });
}

Results cast(Site& site) { return cast_as(site, site.dtype("to")); }

Results cast_like(Site& site) { return cast_as(site, site.input(1)->dtype()); }

Results bit_cast(Site& site) { return site.add(ops::BitCast{site.dtype("to")}, {site.input(0)}); }

}  // namespace

OperatorTable cast_operators() {
  return {
      {"BitCast", bit_cast},
      {"Cast", cast},
      {"CastLike", cast_like},
  };
}

}  // namespace camshaft::onnx
