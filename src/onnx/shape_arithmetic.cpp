#include "onnx/shape_arithmetic.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/quantize.h"
#include "ops/views.h"

namespace camshaft::onnx {
namespace {

/// Shapes, pads and the like are this small. Anything larger is data.
constexpr int64_t most_elements = 64;
constexpr size_t largest_expression = 256;

bool is_small(std::span<const Dim> shape) {
  const auto fits = [](const Dim& size) { return size.is_constant() && size.value() <= most_elements; };
  int64_t count = 1;
  return std::ranges::all_of(shape,
                             [&](const Dim& size) { return fits(size) && fits(count *= size.value()); });
}

/// Takes the atoms of `dim` off `budget`, stopping once that is spent.
void charge_for_atoms(const Dim& dim, int& budget) {
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (--budget < 0) return;
      charge_for_atoms(atom->left, budget);
      charge_for_atoms(atom->right, budget);
    }
  }
}

/// A size that does not simplify can double in length with every layer.
bool is_intricate(const Dim& size) {
  int budget = 48;
  charge_for_atoms(size, budget);
  return budget < 0;
}

/// An exact value: `over` is positive.
struct Fraction {
  Dim count;
  int64_t over = 1;
};

/// Only floats with few digits, such as 2 and 0.25: products with those are exact.
std::optional<Fraction> fraction_of(const Scalar& value) {
  if (!is_float(type_of(value))) return Fraction{value_as<int64_t>(value)};
  const auto real = value_as<double>(value);
  for (int64_t over = 1; over <= 1024 && std::abs(real) < 0x1p24; over *= 2) {
    const double count = real * static_cast<double>(over);
    if (count == std::floor(count)) return Fraction{static_cast<int64_t>(count), over};
  }
  return std::nullopt;
}

/// Evaluates one step of an expression on exact values. Bools are 0 and 1.
class ExactStep {
 public:
  ExactStep(const ShapeArithmetic& sizes, Graph& graph) : sizes_(sizes), graph_(graph) {}

  std::optional<Fraction> operator()(const Expr& expr, std::span<const Fraction> operands) const {
    if (const std::optional<Scalar> value = expr.constant()) return fraction_of(*value);
    if (expr.kind() == Expr::Kind::integer) return Fraction{expr.dim()};
    if (expr.kind() == Expr::Kind::cast) return cast(operands[0], expr.target());
    if (expr.fn() == Fn::select) {
      const auto [yes, no, over] = common(operands[1], operands[2]);
      return Fraction{operands[0].count * yes + (1 - operands[0].count) * no, over};
    }
    if (expr.operands()[0].type() == DType::boolean && expr.fn() < Fn::equal)
      return logic(expr.fn(), operands.front().count, operands.back().count);
    return arithmetic(expr, operands.front(), operands.back());
  }

 private:
  static std::tuple<Dim, Dim, int64_t> common(const Fraction& a, const Fraction& b) {
    if (a.over == b.over) return {a.count, b.count, a.over};
    return {a.count * b.over, b.count * a.over, (Dim(a.over) * b.over).value()};
  }

  /// Division that rounds towards zero, for a divisor that is not negative.
  [[nodiscard]] Dim truncated(const Dim& a, const Dim& b) const {
    return sizes_.holds(a) ? a / b : max(a, 0) / b - max(-a, 0) / b;
  }

  [[nodiscard]] std::optional<Fraction> cast(const Fraction& a, DType target) const {
    if (target == DType::boolean) return Fraction{1 - sizes_.indicator(a.count) * sizes_.indicator(-a.count)};
    if (target == DType::i64) return Fraction{truncated(a.count, a.over)};
    if (target == DType::f64) return a;
    if (target != DType::i32 && target != DType::f32) return std::nullopt;
    const int64_t limit = target == DType::i32 ? INT32_MAX : 1 << 24;
    graph_.assume(limit - a.count,
                  fmt::format("the model holds the size {} as {}, which is exact only up to {}", a.count,
                              target, limit));
    return target == DType::f32 ? a : Fraction{truncated(a.count, a.over)};
  }

  static std::optional<Fraction> logic(Fn fn, const Dim& a, const Dim& b) {
    switch (fn) {
      case Fn::invert: return Fraction{1 - a};
      case Fn::bit_and: return Fraction{min(a, b)};
      case Fn::bit_or: return Fraction{max(a, b)};
      default: return std::nullopt;
    }
  }

  [[nodiscard]] std::optional<Fraction> quotient(const Expr& expr, const Dim& a, const Dim& b) const {
    if (!sizes_.holds(b) || b == 0) return std::nullopt;
    if (!is_float(expr.type())) return Fraction{truncated(a, b)};
    if (b.is_constant()) return Fraction{a, b.value()};
    return a / b * b == a ? std::optional(Fraction{a / b}) : std::nullopt;
  }

  [[nodiscard]] std::optional<Fraction> arithmetic(const Expr& expr, const Fraction& x,
                                                   const Fraction& y) const {
    const auto [a, b, over] = common(x, y);
    // A quotient such as n / 3 has been rounded. Its floor is still right, but its multiples may not be.
    if (arity_of(expr.fn()) == 2 && !std::has_single_bit(static_cast<uint64_t>(over))) return std::nullopt;
    switch (expr.fn()) {
      case Fn::negate: return Fraction{-a, over};
      case Fn::abs: return Fraction{max(a, -a), over};
      case Fn::floor: return Fraction{a / over};
      case Fn::ceil: return Fraction{ceil_div(a, over)};
      case Fn::add: return Fraction{a + b, over};
      case Fn::subtract: return Fraction{a - b, over};
      case Fn::multiply: return Fraction{x.count * y.count, (Dim(x.over) * y.over).value()};
      case Fn::divide: return quotient(expr, a, b);
      case Fn::remainder:
        return sizes_.holds(b) ? std::optional(Fraction{a - truncated(a, b) * b, over}) : std::nullopt;
      case Fn::modulo: return sizes_.holds(b) ? std::optional(Fraction{a % b, over}) : std::nullopt;
      case Fn::min: return Fraction{min(a, b), over};
      case Fn::max: return Fraction{max(a, b), over};
      case Fn::equal: return Fraction{min(sizes_.indicator(a - b), sizes_.indicator(b - a))};
      case Fn::less: return Fraction{sizes_.indicator(b - a - 1)};
      case Fn::less_equal: return Fraction{sizes_.indicator(b - a)};
      default: return std::nullopt;
    }
  }

  const ShapeArithmetic& sizes_;
  Graph& graph_;
};

}  // namespace

Value* tensor_of(ops::Builder& builder, const TensorType& type, std::span<const Expr> elements) {
  if (elements.empty()) return builder.constant(Tensor(type.dtype, evaluate(type.shape)));
  return builder.map(type, [&](ops::Operands&, const Indices& at) {
    const Expr position = offset_of(at, dense_strides(type.shape));
    Expr element = elements.back();
    for (auto k = std::ssize(elements) - 1; k-- > 0;)
      element = select(position <= Dim(k), elements[k], element);
    return element;
  });
}

Value* ShapeArithmetic::simplified(Value* value, ops::Builder& builder) {
  catch_up();
  const auto found = known_.find(value);
  if (found == known_.end()) return with_tractable_sizes(value, builder);
  return value->producer->inputs.empty() ? value : tensor_of(builder, value->type, found->second);
}

std::optional<std::vector<Expr>> ShapeArithmetic::elements(const Value* value) {
  if (value->constant) {
    std::vector<Expr> literals;
    for (int64_t i = 0; i < value->constant->size(); ++i)
      literals.push_back(Expr::literal(read_element(*value->constant, i)));
    return literals;
  }
  catch_up();
  const auto found = known_.find(value);
  return found != known_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Dim> ShapeArithmetic::to_dim(const Expr& expr) {
  const ExactStep step(*this, graph_);
  std::unordered_map<Expr, Fraction, Expr::Hash> values;
  for (const Expr& part : post_order(expr)) {
    std::vector<Fraction> operands;
    for (const Expr& operand : part.operands()) operands.push_back(values.at(operand));
    const std::optional<Fraction> value = step(part, operands);
    if (!value) return std::nullopt;
    values.emplace(part, *value);
  }
  const Fraction& value = values.at(expr);
  return value.count % value.over == 0 ? std::optional(value.count / value.over) : std::nullopt;
}

Dim ShapeArithmetic::named(const Expr& expr, std::string_view name, Interval range,
                           std::optional<int64_t> usual) {
  if (expr.kind() == Expr::Kind::integer) {
    const Interval own = expr.dim().range();
    range = {std::clamp(own.least, range.least, range.most), std::clamp(own.most, range.least, range.most)};
  }
  if (const std::optional<Scalar> value = expr.constant())
    return std::clamp(value_as<int64_t>(*value), range.least, range.most);
  if (range.least == range.most) return range.least;
  const Expr key = select(expr < Expr::literal(range.least), Expr::literal(range.least), expr);
  if (const auto found = named_.find(key); found != named_.end()) return found->second;
  return named_[key] = graph_.add_derived(name, expr, range, usual);
}

bool ShapeArithmetic::is_unchecked(const Dim& dim) const {
  bool found = false;
  dim.for_each_symbol([&](int number) { found |= graph_.signature().symbols[number].range.least < 0; });
  return found;
}

Dim ShapeArithmetic::broadcast(const Dim& a, const Dim& b) {
  if (holds(a - 2) || (holds(a - b) && holds(b - 1))) return a;
  if (holds(b - 2) || (holds(b - a) && holds(a - 1))) return b;
  if (holds(a - b) && holds(b - a)) return a;
  // However many times the same sizes meet, and in whatever order, the result has one name.
  Shape sources;
  for (const Dim& size : {a, b}) {
    const auto found = broadcast_from_.find(size);
    std::ranges::copy(found != broadcast_from_.end() ? found->second : Shape{size},
                      std::back_inserter(sources));
  }
  std::ranges::sort(sources, [](const Dim& x, const Dim& y) { return compare(x, y) < 0; });
  sources.erase(std::ranges::unique(sources).begin(), sources.end());
  constexpr size_t most_sources = 16;
  if (sources.size() > most_sources) sources = {a, b};
  Expr size = sources[0];
  for (const Dim& other : std::span(sources).subspan(1)) size = select(equal(size, Dim(1)), other, size);
  const Dim result = named(size, "broadcast", {.most = std::max(a.range().most, b.range().most)});
  broadcast_from_.emplace(result, std::move(sources));
  return result;
}

Value* ShapeArithmetic::with_tractable_sizes(Value* value, ops::Builder& builder) {
  Shape shape = value->shape();
  if (std::ranges::none_of(shape, is_intricate)) return value;
  for (Dim& size : shape) {
    if (!is_intricate(size)) continue;
    const Dim formula = std::exchange(size, named(size, "size", {}));
    graph_.assume(size - formula, "a size differs from its own formula");  // So layout sees a whole view.
  }
  return builder.add(ops::Slice{shape, Indices(shape.size(), 0), std::vector<int64_t>(shape.size(), 1)},
                     {value});
}

ShapeArithmetic::Trace ShapeArithmetic::trace(const Cell& cell, int depth) {
  const auto [value, offset] = cell;
  if (value->constant) return Expr::literal(read_element(*value->constant, offset));
  if (const auto found = known_.find(value); found != known_.end()) return found->second[offset];
  if (const auto found = traces_.find(cell); found != traces_.end()) return found->second;
  const Node* node = value->producer;
  constexpr int deepest = 64;
  if (node == nullptr || !node->op.has_nest() || depth > deepest) return cell;
  const Nest nest = node->nest();
  if (!nest.statistics.empty()) return cell;

  std::unordered_map<Expr, Cell, Expr::Hash> copied;
  const Expr element = rewrite(nest.body.at(unflatten(offset, nest.shape)), [&](const Expr& part) {
    if (part.kind() != Expr::Kind::load) return part;
    Value* source = node->inputs[part.slot()];
    const std::optional<Indices> at = part.plain_indices();
    if (!at || !is_static(*at) || !is_small(source->shape())) return part;
    if (inside(*at, source->shape()) != Expr::literal(true)) return Expr::number(0, part.type());
    const Trace found = trace({source, offset_of(*at, dense_strides(source->shape())).value()}, depth + 1);
    if (const Expr* known = std::get_if<Expr>(&found)) return *known;
    copied.emplace(part, std::get<Cell>(found));
    return part;
  });
  const std::vector<Expr> parts = post_order(element);
  Trace result = cell;
  if (copied.contains(element)) {
    result = copied.at(element);
  } else if (parts.size() <= largest_expression &&
             std::ranges::count(parts, Expr::Kind::load, &Expr::kind) == 0) {
    result = element;
  }
  return traces_.emplace(cell, result).first->second;
}

std::optional<Expr> ShapeArithmetic::element(Value* value, int64_t offset) {
  catch_up();
  const Trace found = trace({value, offset}, 0);
  return std::holds_alternative<Expr>(found) ? std::optional(std::get<Expr>(found)) : std::nullopt;
}

Shape ShapeArithmetic::measured(Value* value, std::string_view name, std::span<const int64_t> usual,
                                ops::Builder& builder, const std::string& origin) {
  constexpr Interval any = {-Interval::unbounded, Interval::unbounded};
  catch_up();
  std::vector<Trace> elements;
  std::vector<Cell> cells;
  std::vector<Value*> parts;
  std::vector<Symbol> symbols;
  for (int64_t k = 0; k < product(value->shape()).value(); ++k) {
    const Cell* cell = std::get_if<Cell>(&elements.emplace_back(trace({value, k}, 0)));
    if (cell == nullptr || !measured_.emplace(*cell, 0).second) continue;
    Value* list = builder.reshape(cell->first, {product(cell->first->shape())});
    parts.push_back(builder.cast(builder.slice(list, 0, cell->second, 1), DType::i64));
    symbols.push_back({.name = std::string(name), .range = any, .usual = usual[k]});
    cells.push_back(*cell);
  }
  if (!cells.empty()) {
    const Shape sizes = graph_.add_measure(builder.concat(parts, 0), std::move(symbols), {origin});
    for (size_t k = 0; k < cells.size(); ++k) measured_[cells[k]] = sizes[k];
  }

  Shape result;
  for (const Trace& element : elements) {
    if (const Cell* cell = std::get_if<Cell>(&element)) {
      result.push_back(measured_.at(*cell));
      continue;
    }
    const Expr& expr = std::get<Expr>(element);
    const std::optional<Dim> dim = to_dim(expr);
    require(dim || !expr.constant(), "a size must be whole, got {}", expr);
    result.push_back(
        dim && !is_intricate(*dim) ? *dim : named(dim ? Expr(*dim) : expr.cast_to(DType::i64), name, any));
  }
  return result;
}

void ShapeArithmetic::index_assumptions() const {
  const auto file = [&](const Dim& slack) {
    int highest = 0;
    slack.for_each_symbol([&](int number) { highest = std::max(highest, number); });
    facts_.emplace(highest, slack);
  };
  const Signature& signature = graph_.signature();
  for (; assumptions_seen_ < signature.assumptions.size(); ++assumptions_seen_)
    file(signature.assumptions[assumptions_seen_].slack);
  for (; symbols_seen_ < signature.symbols.size(); ++symbols_seen_) {
    const Symbol& symbol = signature.symbols[symbols_seen_];
    if (symbol.most)
      file(*symbol.most - Dim::symbol(static_cast<int>(symbols_seen_), symbol.name, symbol.range));
  }
}

bool ShapeArithmetic::holds(const Dim& slack) const {
  if (slack.is_constant()) return slack.value() >= 0;
  if (proven_at_most(0, slack)) return true;
  index_assumptions();
  std::set<int> symbols;
  slack.for_each_symbol([&](int number) { symbols.insert(number); });
  return std::ranges::any_of(symbols, [&](int number) {
    const auto [first, end] = facts_.equal_range(number);
    return std::any_of(first, end, [&](const auto& fact) { return proven_at_most(fact.second, slack); });
  });
}

Dim ShapeArithmetic::indicator(const Dim& slack) const {
  if (holds(slack)) return 1;
  return holds(-1 - slack) ? 0 : min(max(slack + 1, 0), 1);
}

void ShapeArithmetic::catch_up() {
  auto node = last_seen_ != nullptr ? std::next(last_seen_->position) : graph_.nodes().begin();
  for (; node != graph_.nodes().end(); last_seen_ = &*node++) {
    if (std::optional<std::vector<Expr>> elements = evaluate(*node))
      known_.emplace(node->output(), *std::move(elements));
  }
}

std::optional<std::vector<Expr>> ShapeArithmetic::evaluate(const Node& node) const {
  const auto is_known = [&](const Value* input) { return input->constant || known_.contains(input); };
  if (!std::ranges::all_of(node.inputs, is_known) || !is_small(node.output()->shape())) return std::nullopt;
  if (!node.op.has_nest() || node.op.is<ops::Dequantize>()) return std::nullopt;  // Weights stay codes.
  const Nest nest = node.nest();
  if (!nest.across.empty() || !is_small(nest.extents())) return std::nullopt;

  std::vector<Expr> elements;
  for (int64_t i = 0; i < product(nest.shape).value(); ++i) {
    const Indices at = unflatten(i, nest.shape);
    std::vector<Expr> results;
    for (const auto& [reduction, element] : nest.statistics) {
      std::optional<Expr> total;
      for (int64_t j = 0; j < product(nest.window).value(); ++j) {
        Indices position = at;
        std::ranges::copy(unflatten(j, nest.window), std::back_inserter(position));
        const std::optional<Expr> term = without_loads(element.at(position), node, results);
        if (!term) return std::nullopt;
        total = total ? call(combiner_of(reduction), *total, *term) : *term;
      }
      results.push_back(total.value_or(Expr::literal(identity_of(reduction, element.type()))));
    }
    const std::optional<Expr> element = without_loads(nest.body.at(at), node, results);
    if (!element || post_order(*element).size() > largest_expression) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

std::optional<Expr> ShapeArithmetic::without_loads(const Expr& expr, const Node& node,
                                                   std::span<const Expr> results) const {
  bool resolved = true;
  Expr replaced = rewrite(expr, [&](const Expr& part) {
    if (part.kind() == Expr::Kind::result) return results[part.slot()];
    if (part.kind() != Expr::Kind::load) return part;
    const Value* source = node.inputs[part.slot()];
    const std::optional<Indices> at = part.plain_indices();
    if (!at || !is_static(*at)) {
      resolved = false;
      return part;
    }
    if (inside(*at, source->shape()) != Expr::literal(true)) return Expr::number(0, part.type());
    const int64_t offset = offset_of(*at, dense_strides(source->shape())).value();
    return source->constant ? Expr::literal(read_element(*source->constant, offset))
                            : known_.at(source)[offset];
  });
  return resolved ? std::optional(replaced) : std::nullopt;
}

}  // namespace camshaft::onnx
