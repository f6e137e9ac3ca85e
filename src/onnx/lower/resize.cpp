#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/saturation.h"
#include "onnx/lower/interpolation.h"
#include "onnx/lower/statistics.h"
#include "onnx/operators.h"
#include "onnx/unknown.h"

namespace camshaft::onnx {
namespace {

Expr real(const Dim& dim) { return Expr(dim).cast_to(DType::f32); }

struct Ratio {
  Dim count;
  Dim over = 1;  // Positive.
};

Ratio reduced(const Dim& count, const Dim& over) {
  if (over != 0 && count / over * over == count) return {count / over};
  if (count != 0 && over / count * count == over) return {1, over / count};
  const int64_t factor = std::max<int64_t>(std::gcd(count.known_factor(), over.known_factor()), 1);
  return {count / factor, over / factor};
}

/// One element of a list of scales or bounds, which may be data.
class Parameter {
 public:
  explicit Parameter(Expr value) : known_(std::move(value)) {}
  explicit Parameter(double value) : known_(Expr::number(value, DType::f32)) {}

  /// Every element of `list`.
  static std::vector<Parameter> list_of(Site& site, Value* list, std::string_view role) {
    if (!is_static(list->shape())) throw Unknown(list, Unknown::Part::shape, role);
    const int64_t count = product(list->shape()).value();
    require(is_float(list->dtype()) && count <= 2 * max_rank, "{} cannot be {}", role, list->type);
    list = site.reshape(list, {count});
    std::vector<Parameter> elements;
    for (int64_t k = 0; k < count; ++k) {
      const std::optional<Expr> known = site.sizes().element(list, k);
      elements.push_back(known ? Parameter(known->cast_to(DType::f32)) : Parameter(list, k));
    }
    return elements;
  }

  [[nodiscard]] Expr read(Operands& in) const {
    return known_ ? *known_ : in.load(list_, Indices{offset_}).cast_to(DType::f32);
  }
  [[nodiscard]] std::optional<double> constant() const {
    const std::optional<Scalar> value = known_ ? known_->constant() : std::nullopt;
    return value ? std::optional(value_as<double>(*value)) : std::nullopt;
  }

 private:
  Parameter(Value* list, int64_t offset) : list_(list), offset_(offset) {}

  std::optional<Expr> known_;
  Value* list_ = nullptr;
  int64_t offset_ = 0;
};

/// The size that `formula` makes of a scale, wherever that has to be worked out.
Dim size_from(Site& site, const Parameter& scale, const Dim& typical,
              const std::function<Expr(const Expr&)>& formula) {
  Value* size = site.map({DType::i64, {}}, [&](Operands& in, const Indices&) {
    const Expr factor = scale.read(in);
    return select((factor > 0) & (factor < 0x1p31), formula(factor).cast_to(DType::i64), Dim(-1));
  });
  const Dim given = site.dims(size, "a size", {typical})[0];
  site.assume(given, "a scale must be positive and finite");
  return site.as_size(given);
}

/// How one axis is resized.
struct Stretch {
  Dim input;
  Dim output;
  Parameter scale{1};
  std::optional<Ratio> exact = Ratio{1};  // The scale, unless it is data or a float with many digits.
  Parameter crop_start{0};
  Parameter crop_end{1};

  void set_ratio(const Ratio& ratio) {
    exact = ratio;
    scale = Parameter(real(ratio.count) / real(ratio.over));
  }

  void set_scale(Site& site, const Parameter& given) {
    constexpr int64_t finest = 1024;
    scale = given;
    exact.reset();
    if (const std::optional<double> factor = given.constant()) {
      require(*factor > 0 && *factor < 0x1p31, "a scale must be positive and finite, got {}", *factor);
      if (*factor * finest == std::floor(*factor * finest))
        exact = reduced(static_cast<int64_t>(*factor * finest), finest);
    }
    // The product is rounded to f32 first: 0.7F is a little less than 7 / 10, and yet makes 7 of 10.
    output = exact ? input * exact->count / exact->over
                   : size_from(site, given, input, [&](const Expr& factor) { return real(input) * factor; });
  }

  [[nodiscard]] bool changes() const {
    return output != input || scale.constant() != 1 || crop_start.constant() != 0 || crop_end.constant() != 1;
  }
};

/// A position in the input. Wherever it can be, it is exact, so that the index is plain integer arithmetic.
struct Coordinate {
  Expr value;
  std::optional<Ratio> exact;

  static Coordinate of(const Dim& count, const Dim& over) {
    return {real(count) / real(over), Ratio{count, over}};
  }

  [[nodiscard]] Expr floor() const {
    return exact ? Expr(exact->count / exact->over) : call(Fn::floor, value).cast_to(DType::i64);
  }
  [[nodiscard]] Expr ceil() const {
    return exact ? Expr(ceil_div(exact->count, exact->over)) : call(Fn::ceil, value).cast_to(DType::i64);
  }
  [[nodiscard]] Expr fraction() const {
    return exact ? real(exact->count % exact->over) / real(exact->over) : value - call(Fn::floor, value);
  }
  [[nodiscard]] Coordinate plus_halves(int halves) const {
    return exact ? of(exact->count * 2 + exact->over * halves, exact->over * 2)
                 : Coordinate{value + halves * 0.5};
  }
};

class Resize {
 public:
  Resize(Site& site, Value* x) : site_(site), x_(x), dtype_(x->dtype()) {
    for (const Dim& size : x->shape()) axes_.push_back({size, size});
  }

  /// Upsample, and Resize in opset 10.
  Value* by_scales_alone(const std::vector<Parameter>& scales) {
    set_scales(scales, identity_permutation(x_->rank()));
    transform_ = "asymmetric";
    rounding_ = "simple";
    return site_.choice("mode", {"nearest", "linear", "bilinear"}) == "nearest" ? nearest()
                                                                                : finish(linear());
  }

  Value* in_full() {
    transform_ = site_.choice("coordinate_transformation_mode",
                              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                               "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding_ = site_.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    const std::string_view mode = site_.choice("mode", {"nearest", "linear", "cubic"});
    const bool antialias = site_.flag("antialias");
    site_.ignore({"cubic_coeff_a", "exclude_outside", "extrapolation_value", "keep_aspect_ratio_policy"});
    read_sizes();
    if (mode == "nearest") return finish(nearest());
    if (mode == "linear" && !antialias) return finish(linear());
    Value* y = site_.cast(x_, working_type());
    for (int axis = x_->rank(); axis-- > 0;) {
      if (axes_[axis].changes()) y = filtered(y, axis, mode == "cubic", antialias);
    }
    return finish(y);
  }

 private:
  void set_scales(const std::vector<Parameter>& scales, const std::vector<int>& axes) {
    require(scales.size() == axes.size(), "it has {} scales for {} axes", scales.size(), axes.size());
    for (size_t k = 0; k < axes.size(); ++k) axes_[axes[k]].set_scale(site_, scales[k]);
  }

  void set_sizes(const Shape& sizes, const std::vector<int>& axes) {
    require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
    const std::string_view policy =
        site_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    for (size_t k = 0; k < axes.size(); ++k) {
      Stretch& axis = axes_[axes[k]];
      if (sizes[k] == axis.input) continue;
      site_.assume(axis.input - min(sizes[k], 1), "axis {} is empty, so it cannot be resized", axes[k]);
      axis.output = sizes[k];
      axis.set_ratio(reduced(axis.output, axis.input));
    }
    if (policy == "stretch" || axes.empty()) return;

    const Ratio chosen = extreme_ratio(sizes, axes, policy == "not_larger");
    for (const int axis : axes) {
      axes_[axis].output = (axes_[axis].input * chosen.count * 2 + chosen.over) / (chosen.over * 2);
      axes_[axis].set_ratio(chosen);
    }
  }

  /// The least or the greatest of the scales that `sizes` ask for.
  [[nodiscard]] Ratio extreme_ratio(const Shape& sizes, const std::vector<int>& axes, bool least) const {
    Expr count = sizes[0];
    Expr over = axes_[axes[0]].input;
    for (size_t k = 1; k < axes.size(); ++k) {
      const Expr lead = over * sizes[k] - count * axes_[axes[k]].input;
      const Expr wins = least ? lead < 0 : lead > 0;
      count = select(wins, sizes[k], count);
      over = select(wins, axes_[axes[k]].input, over);
    }
    return reduced(site_.derive(count, "size"), site_.derive(over, "size"));
  }

  void read_sizes() {
    const auto given = [&](size_t index) {
      Value* value = site_.optional_input(index);
      return value != nullptr && product(value->shape()) != 0 ? value : nullptr;
    };
    const std::vector<int> axes = site_.has("axes") ? resolve_axes(site_.integers("axes"), x_->rank())
                                                    : identity_permutation(x_->rank());
    if (Value* roi = given(1); roi != nullptr && transform_ == "tf_crop_and_resize") {
      const std::vector<Parameter> bounds = Parameter::list_of(site_, roi, "a region");
      require(bounds.size() == 2 * axes.size(), "the region has {} bounds for {} axes", bounds.size(),
              axes.size());
      for (size_t k = 0; k < axes.size(); ++k) {
        axes_[axes[k]].crop_start = bounds[k];
        axes_[axes[k]].crop_end = bounds[k + axes.size()];
      }
    }
    require((given(2) == nullptr) != (given(3) == nullptr), "it needs either scales or sizes, and not both");
    if (given(2) != nullptr) {
      set_scales(Parameter::list_of(site_, given(2), "scales"), axes);
    } else {
      set_sizes(site_.shape_from(given(3), permuted(x_->shape(), axes)), axes);
    }
  }

  [[nodiscard]] static Coordinate cropped(Operands& in, const Stretch& axis, const Dim& at) {
    const Expr start = axis.crop_start.read(in);
    const Expr end = axis.crop_end.read(in);
    const Expr last = real(axis.input - 1);
    // In the order of ONNX's formula, whose rounding decides ties and whether an edge is outside.
    return {select(Expr(axis.output) > 1,
                   start * last + real(at) * (end - start) * last / real(axis.output - 1),
                   (start + end) * last * 0.5)};
  }

  [[nodiscard]] Coordinate source(Operands& in, const Stretch& axis, const Dim& at) const {
    const auto unscaled = [&](const Dim& count, const Dim& over) {
      return axis.exact ? Coordinate::of(count * axis.exact->over, over * axis.exact->count)
                        : Coordinate{real(count) / real(over) / axis.scale.read(in)};
    };
    if (transform_ == "asymmetric") return unscaled(at, 1);
    if (transform_ == "align_corners") return Coordinate::of(at * (axis.input - 1), max(axis.output - 1, 1));
    if (transform_ == "tf_crop_and_resize") return cropped(in, axis, at);
    if (transform_ == "tf_half_pixel_for_nn") return unscaled(at * 2 + 1, 2);
    if (transform_ == "half_pixel_symmetric") {
      const Coordinate from_centre = unscaled(at * 2 + 1 - axis.output, 2);
      if (!from_centre.exact) return {from_centre.value + real(axis.input - 1) * 0.5};
      return Coordinate::of(from_centre.exact->count * 2 + (axis.input - 1) * from_centre.exact->over,
                            from_centre.exact->over * 2);
    }
    Coordinate centred = unscaled(at * 2 + 1, 2).plus_halves(-1);
    if (transform_ == "half_pixel") return centred;
    const Dim unless_lone = site_.sizes().indicator(axis.output - 2);
    return centred.exact ? Coordinate::of(centred.exact->count * unless_lone, centred.exact->over)
                         : Coordinate{centred.value * real(unless_lone)};
  }

  [[nodiscard]] Expr nearest_index(Operands& in, const Stretch& axis, const Dim& at) const {
    const Coordinate x = source(in, axis, at);
    if (rounding_ == "simple") return select(axis.scale.read(in) < 1, x.ceil(), x.floor());
    if (rounding_ == "floor") return x.floor();
    if (rounding_ == "ceil") return x.ceil();
    return rounding_ == "round_prefer_ceil" ? x.plus_halves(1).floor() : x.plus_halves(-1).ceil();
  }

  [[nodiscard]] Shape output_shape() const {
    Shape shape;
    for (const Stretch& axis : axes_) shape.push_back(axis.output);
    return shape;
  }

  [[nodiscard]] DType working_type() const { return dtype_ == DType::f64 ? DType::f64 : DType::f32; }

  Value* nearest() {
    if (std::ranges::none_of(axes_, &Stretch::changes)) return x_;
    return site_.map({dtype_, output_shape()}, [&](Operands& in, const Indices& at) {
      std::vector<Expr> position(at.begin(), at.end());
      for (size_t k = 0; k < at.size(); ++k) {
        if (axes_[k].changes()) position[k] = clamped(nearest_index(in, axes_[k], at[k]), axes_[k].input);
      }
      return in.load(x_, position);
    });
  }

  Value* linear() {
    return site_.map({is_float(dtype_) ? dtype_ : working_type(), output_shape()},
                     [&](Operands& in, const Indices& at) {
                       std::vector<Taps> taps;
                       for (size_t k = 0; k < at.size(); ++k) {
                         if (!axes_[k].changes()) {
                           taps.push_back(only(at[k]));
                           continue;
                         }
                         const Coordinate x = source(in, axes_[k], at[k]);
                         taps.push_back(linear_taps(x.floor(), x.fraction()));
                         for (Tap& tap : taps.back()) tap.index = clamped(tap.index, axes_[k].input);
                       }
                       return blend(in, x_, taps);
                     });
  }

  /// One axis through a filter that, for antialiasing, widens as the picture shrinks.
  Value* filtered(Value* x, int k, bool cubic, bool antialias) {
    const Stretch& axis = axes_[k];
    const int64_t radius = cubic ? 2 : 1;
    Dim reach = radius;
    if (antialias && axis.exact) reach = max(ceil_div(axis.exact->over * radius, axis.exact->count), radius);
    if (antialias && !axis.exact) {
      reach = size_from(site_, axis.scale, radius, [&](const Expr& factor) {
        const auto least = static_cast<double>(radius);
        return max(call(Fn::ceil, least / factor.cast_to(DType::f64)), least);
      });
    }
    Shape shape = x->shape();
    shape[k] = axis.output;
    return reduce(site_, {x->dtype(), shape}, {reach * 2},
                  [&](Statistics& over, const Indices& at, const Indices& taps) {
                    const Coordinate centre = source(over, axis, at[k]);
                    const Dim offset = taps[0] + 1 - reach;
                    const Expr index = centre.floor() + offset;
                    Expr distance = call(Fn::abs, real(offset) - centre.fraction());
                    if (antialias) distance = distance * min(axis.scale.read(over), 1);
                    Expr weight = cubic ? cubic_weight(distance, site_.real("cubic_coeff_a", -0.75))
                                        : max(1 - distance, 0);
                    if (site_.flag("exclude_outside"))
                      weight =
                          select((index >= 0) & (index < axis.input), weight, Expr::number(0, DType::f32));
                    weight = weight.cast_to(x->dtype());
                    std::vector<Expr> position(at.begin(), at.end());
                    position[k] = clamped(index, axis.input);
                    const Expr total = over.sum(weight * over.load(x, position));
                    return total / over.sum(weight);
                  });
  }

  /// Fills in what lies outside a crop, and returns to the input's element type.
  Value* finish(Value* y) {
    const bool crops = transform_ == "tf_crop_and_resize";
    if (!crops && y->dtype() == dtype_) return y;
    return site_.map({dtype_, y->shape()}, [&](Operands& in, const Indices& at) {
      Expr element = in.load(y, at);
      for (size_t k = 0; crops && k < at.size(); ++k) {
        if (!axes_[k].changes()) continue;
        const Expr x = cropped(in, axes_[k], at[k]).value;
        element = select((x < 0) | (x > real(axes_[k].input - 1)),
                         Expr::number(site_.real("extrapolation_value", 0), element.type()), element);
      }
      return is_float(dtype_) || !is_float(element.type()) ? stored_as(element, dtype_)
                                                           : saturate(element, dtype_);
    });
  }

  Site& site_;
  Value* x_;
  DType dtype_;
  std::vector<Stretch> axes_;
  std::string_view transform_;
  std::string_view rounding_;
};

Results upsample(Site& site) {
  std::vector<Parameter> scales;
  if (site.has("scales")) {
    for (const double scale : site.reals("scales")) scales.emplace_back(scale);
  } else {
    scales = Parameter::list_of(site, site.input(1), "scales");
  }
  return Resize(site, site.input(0)).by_scales_alone(scales);
}

Results resize(Site& site) {
  return site.opset() < 11 ? upsample(site) : Resize(site, site.input(0)).in_full();
}

}  // namespace

OperatorTable resize_operators() {
  return {
      {"Resize", resize},
      {"Upsample", upsample},
  };
}

}  // namespace camshaft::onnx
