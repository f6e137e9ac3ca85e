#include "cuda/emitter.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "ir/saturation.h"

namespace camshaft::cuda {
namespace {

using Kind = Expr::Kind;

bool depends_on_lane(const Expr& expr) { return (expr.index_mask() & 1) != 0; }

/// Whether it can be printed with no names for the parts that it shares.
bool is_short(const Expr& root) {
  constexpr int longest = 96;
  std::unordered_map<Expr, int, Expr::Hash> lengths;
  for (const Expr& expr : post_order(root)) {
    int length = 1;
    for (const Expr& operand : expr.operands()) length += lengths.at(operand);
    if (length > longest) return false;
    lengths.emplace(expr, length);
  }
  return true;
}

Dim at_first_lane(const Dim& dim) {
  return dim.substitute([](const Atom& atom) {
    return atom.kind == Atom::Kind::index && atom.number == 0 ? std::optional<Dim>(0) : std::nullopt;
  });
}

/// The alignment, in bytes, of the element at `offset`.
int64_t alignment_at(const Operand& operand, const Dim& offset) {
  return std::gcd<int64_t>(operand.alignment,
                           offset.known_factor() % 16 * static_cast<int64_t>(size_of(operand.dtype())));
}

/// The `x` of `x * sigmoid(x)`, as an operand's number.
std::optional<size_t> silu_operand(const Expr& expr) {
  for (size_t k = 0; k < 2 && expr.is_call(Fn::multiply); ++k) {
    const Expr& other = expr.operands()[1 - k];
    if (other.is_call(Fn::sigmoid) && other.operands()[0] == expr.operands()[k]) return k;
  }
  return std::nullopt;
}

/// The `x` and `y` of `x * (1 + erf(y))`, which is how a GELU ends.
std::optional<std::pair<Expr, Expr>> gelu_operands(const Expr& expr) {
  for (size_t k = 0; k < 4 && expr.is_call(Fn::multiply); ++k) {
    const Expr& gate = expr.operands()[k / 2];
    if (gate.is_call(Fn::add) && gate.operands()[k % 2].is_call(Fn::erf) &&
        gate.operands()[1 - k % 2] == Expr::literal(1.0F))
      return std::pair(expr.operands()[1 - k / 2], gate.operands()[k % 2].operands()[0]);
  }
  return std::nullopt;
}

/// The types that `Saturating` converts to.
bool is_quantized(DType dtype) { return is_byte(dtype) || dtype == DType::f8e4m3fn; }

std::optional<Expr> quantized_operand(const Expr& expr) {
  return expr.kind() == Kind::cast && is_quantized(expr.target()) ? saturated_operand(expr) : std::nullopt;
}

/// The initialiser of a `Saturating` for `x`, which goes by `name`. ptxas folds a maximum with zero into the
/// conversion to a byte, and an H200 refuses the result, `F2IP.U8.RELU`, as an illegal instruction. So unless
/// `x` surely ends in other arithmetic, adding zero comes between the two.
std::string saturating(const Expr& x, DType target, std::string_view name) {
  const auto is_literal = [](const Expr& operand) { return operand.constant().has_value(); };
  const bool safe =
      (x.is_call(Fn::add) || x.is_call(Fn::multiply)) && std::ranges::none_of(x.operands(), is_literal);
  return fmt::format("{{{}{}}}", name, safe || !is_byte(target) ? "" : " + 0.0f");
}

/// Beside a step of 8 bits, the error of a fast approximation is nothing.
bool requantizes(const Problem& problem) {
  return product_of(problem) != nullptr && is_quantized(problem.output.dtype());
}

/// Such a product is bound by its epilogue, so multiplications and additions fuse although that rounds less.
bool has_quantized_side(const Problem& problem) {
  return product_of(problem) != nullptr && (requantizes(problem) || is_quantized(problem.inputs[0].dtype()));
}

}  // namespace

std::optional<int64_t> offset_of_number(const Problem& problem, const Expr& load) {
  const Operand& operand = problem.inputs[load.slot()];
  if (!operand.constant ||
      (operand.dtype() != DType::f32 && operand.dtype() != DType::i32 && !is_byte(operand.dtype())))
    return std::nullopt;
  const plan::Access access = plan::access_of(load, operand);
  const std::optional<Scalar> offset = access.offset.constant();
  return offset && access.valid == Expr::literal(true) ? std::optional(value_as<int64_t>(*offset))
                                                       : std::nullopt;
}

std::string print_literal(const Scalar& value) {
  return std::visit(
      []<class T>(T number) -> std::string {
        if constexpr (std::same_as<T, float>) {
          return std::isfinite(number)
                     ? fmt::format("{:a}f", number)
                     : fmt::format("float_from_bits({:#x}u)", std::bit_cast<uint32_t>(number));
        } else if constexpr (std::same_as<T, double>) {
          return std::isfinite(number)
                     ? fmt::format("{:a}", number)
                     : fmt::format("double_from_bits({:#x}ull)", std::bit_cast<uint64_t>(number));
        } else if constexpr (std::same_as<T, bool>) {
          return number ? "true" : "false";
        } else {
          return fmt::format("{}({}ull)", type_of(number), static_cast<uint64_t>(number));
        }
      },
      value);
}

std::string Computation::fetch_statements() const {
  std::string text;
  for (const Fetch& fetch : fetches) text += fmt::format("const auto {} = {};\n", fetch.name, fetch.value);
  return text;
}

std::string Emitter::print(const Atom& atom) {
  if (atom.kind == Atom::Kind::symbol) return writer_.use_symbol(atom);
  if (atom.kind == Atom::Kind::index) return atom.number == 0 ? "lane" : lanes_.variables.at(atom.number - 1);

  std::string function;
  if (atom.kind == Atom::Kind::minimum || atom.kind == Atom::Kind::maximum) {
    function = atom.kind == Atom::Kind::minimum ? "fn::min" : "fn::max";
  } else {
    function = atom.left.range().least < 0 ? "signed_" : "";
    function += atom.kind == Atom::Kind::quotient ? "quotient" : "rest";
  }
  const bool narrow = fits_int(atom.left) && fits_int(atom.right);
  return fmt::format("{}<{}>({}, {})", function, narrow ? "int" : "i64", print(atom.left), print(atom.right));
}

std::string Emitter::print(const Dim& dim) {
  const std::string_view suffix = fits_int(dim) ? "" : "ll";
  std::vector<std::string> terms;
  for (const Term& term : dim.terms()) {
    std::vector<std::string> factors;
    if (term.coefficient != 1 || !suffix.empty())
      factors.push_back(fmt::format("{}{}", term.coefficient, suffix));
    for (const AtomPtr& factor : term.factors) factors.push_back(print(*factor));
    terms.push_back(join(factors, " * "));
  }
  if (dim.constant_part() != 0 || terms.empty())
    terms.push_back(fmt::format("{}{}", dim.constant_part(), suffix));
  return join(terms, " + ");
}

bool Emitter::is_contiguous(const Dim& offset) const {
  return lanes_.count == 1 || offset.step_along(0) == Dim(1);
}

std::string Emitter::lane_exists() {
  return lanes_.in_range == lanes_.count ? "true" : fmt::format("lane < {}", print(lanes_.in_range));
}

std::string Emitter::for_each_lane(std::string_view body) const {
  return fmt::format("#pragma unroll\nfor (int lane = 0; lane < {}; ++lane) {{\n{}}}\n", lanes_.count, body);
}

Expr Emitter::as_loaded(DType type, Loaded loaded) {
  loaded_.push_back(std::move(loaded));
  return Expr::load(static_cast<int>(loaded_.size()) - 1, type, std::vector<Expr>());
}

/// `expr`, whose loads are lowered, in a form that a fetch can print, if it is the same for every lane.
std::optional<Expr> Emitter::for_all_lanes(const Expr& expr) {
  const auto reads = [](const Expr& e) { return e.kind() == Kind::load || e.kind() == Kind::result; };
  const auto is_at_hand = [&](const Expr& e) {
    return e.kind() == Kind::load && e.operands().empty() && !loaded_[e.slot()].alone.empty();
  };
  Expr placed = expr.at(lanes_.at);
  if (depends_on_lane(placed)) return std::nullopt;
  std::vector<Expr> reading = post_order(placed);
  std::erase_if(reading, std::not_fn(reads));
  if (reading.empty()) return placed;
  if (lanes_.count == 1 || !std::ranges::all_of(reading, is_at_hand) || !is_short(placed))
    return std::nullopt;
  return rewrite(placed, [&](const Expr& e) {
    if (e.kind() != Kind::load) return e;
    const std::string alone = loaded_[e.slot()].alone;
    return as_loaded(e.type(), {alone, fmt::format("f32({})", alone), alone});
  });
}

/// Data may pick the run, as it picks a row of embeddings, but not each lane's element.
std::optional<Emitter::Spot> Emitter::spot_of(const Expr& load) {
  const Operand& operand = writer_.problem().inputs[load.slot()];
  Dim plain = 0;
  std::string picked;
  int64_t alignment = operand.alignment;
  for (int axis = 0; const Expr& index : load.operands()) {
    const Dim& stride = operand.strides[axis++];
    if (index.kind() == Kind::integer) {
      plain += index.dim() * stride;
      continue;
    }
    const std::optional<Expr> row = is_short(index) ? for_all_lanes(index) : std::nullopt;
    if (!row) return std::nullopt;
    picked += fmt::format(" + {} * i64({})", print_inline(*row), print(stride));
    alignment = std::gcd(alignment, alignment_at(operand, stride));
  }
  const Dim offset = recombine(plain).at(lanes_.at);
  const bool is_shared = !depends_on_lane(offset);
  if (is_shared ? !picked.empty() : !is_contiguous(offset)) return std::nullopt;
  const std::optional<Expr> valid = for_all_lanes(plan::access_of(load, operand).valid);
  if (!valid) return std::nullopt;
  const Dim first = at_first_lane(offset);
  return Spot{print(first) + picked, std::gcd(alignment, alignment_at(operand, first)), is_shared, *valid};
}

// A lowered load has no indices if its slot is a place in `loaded_`. Otherwise it has two: its offset, and
// whether that is valid. Lowering sees the expression's own loops, where bounds are easiest to prove.
Expr Emitter::lower_load(const Expr& load, std::vector<Fetch>& fetches) {
  if (const auto offset = offset_of_number(writer_.problem(), load)) {
    const std::string number = writer_.use_number(load.slot(), *offset);
    return as_loaded(load.type(), {number, fmt::format("f32({})", number), number});
  }
  const Operand& operand = writer_.problem().inputs[load.slot()];
  const plan::Access access = plan::access_of(load, operand);
  if (access.valid.at(lanes_.at) == Expr::literal(false)) return Expr::literal(cast(false, load.type()));
  const std::optional<Spot> spot = spot_of(load);
  if (!spot) return Expr::load(load.slot(), load.type(), {access.offset, access.valid.cast_to(DType::i64)});

  const int count = spot->is_shared ? 1 : lanes_.count;
  const std::string type = fmt::format("Run<{}, {}>", operand.dtype(), count);
  std::string value =
      fmt::format("load_run<{}, {}>({} + ({}), {})", count, spot->alignment, writer_.use_input(load.slot()),
                  spot->offset, print(min(lanes_.in_range, count)));
  if (!spot->valid.constant())
    value = fmt::format("{} ? {} : {}{{}}", print_inline(spot->valid), value, type);
  const std::string name = fmt::format("run{}", fetches.size());
  const std::string_view lane = spot->is_shared ? "0" : "lane";
  fetches.push_back({type, name, value});
  return as_loaded(load.type(),
                   {fmt::format("{}[{}]", name, lane), fmt::format("{}.as_float({})", name, lane),
                    spot->is_shared ? fmt::format("({})[0]", value) : ""});
}

std::string Emitter::spell_cast(const Expr& cast, const Namer& name) {
  if (const auto x = quantized_operand(cast))
    return fmt::format("cast<{}>(Saturating{})", cast.target(), saturating(*x, cast.target(), name(*x)));
  const Expr& source = cast.operands()[0];
  if (cast.target() == DType::f32 && source.kind() == Kind::load && source.operands().empty())
    return loaded_[source.slot()].as_float;
  return fmt::format("cast<{}>({})", cast.target(), name(source));
}

std::string Emitter::spell_call(const Expr& call, const Namer& name) {
  const Problem& problem = writer_.problem();
  const std::span<const Expr> operands = call.operands();
  if (call.type() == DType::f32) {
    if (const auto x = silu_operand(call);
        x && (problem.output.dtype() == DType::f16 || requantizes(problem)))
      return fmt::format("fn::rough_silu({})", name(operands[*x]));
    const auto without_division = [&](const Expr& x) {
      if (!x.is_call(Fn::divide) || !x.operands()[1].constant()) return name(x);
      return fmt::format("{} * (1 / {})", name(x.operands()[0]), name(x.operands()[1]));
    };
    if (const auto gelu = gelu_operands(call); gelu && problem.output.dtype() == DType::f16)
      return fmt::format("fn::rough_gelu({}, {})", name(gelu->first), without_division(gelu->second));
    if (call.is_call(Fn::erf) && requantizes(problem))
      return fmt::format("fn::rough_erf({})", without_division(operands[0]));
    for (const size_t k : {1, 0}) {
      if (!call.is_call(Fn::add) || !operands[k].is_call(Fn::multiply) || silu_operand(operands[k]) ||
          !has_quantized_side(problem))
        continue;
      const std::span<const Expr> factors = operands[k].operands();
      return fmt::format("fmaf({}, {}, {})", name(factors[0]), name(factors[1]), name(operands[1 - k]));
    }
  }
  std::vector<std::string> names;
  for (const Expr& operand : operands) names.push_back(name(operand));
  return fmt::format("fn::{}({})", name_of(call.fn()), join(names, ", "));
}

std::string Emitter::spell(const Expr& expr, const Namer& name) {
  switch (expr.kind()) {
    case Kind::literal: return print_literal(expr.scalar());
    case Kind::integer: return fmt::format("i64({})", print(expr.dim()));
    case Kind::cast: return spell_cast(expr, name);
    case Kind::call: return spell_call(expr, name);
    case Kind::load:
      if (expr.operands().empty()) return loaded_[expr.slot()].value;
      return fmt::format("{} && {} ? widen({}[{}]) : 0", lane_exists(), name(expr.operands()[1]),
                         writer_.use_input(expr.slot()), name(expr.operands()[0]));
    case Kind::result: break;
  }
  throw internal_error("a result has no name here");
}

std::string Emitter::print_inline(const Expr& expr) {
  return spell(expr, [this](const Expr& operand) { return print_inline(operand); });
}

// A spelling may reach past its operands to theirs. The compiler drops the statements that go unused.
Computation Emitter::compute(const Expr& root, std::string_view result_format) {
  Computation computation;
  const Expr lowered = rewrite(root, [&](const Expr& expr) {
                         return expr.kind() == Kind::load ? lower_load(expr, computation.fetches) : expr;
                       }).at(lanes_.at);

  std::unordered_map<Expr, std::string, Expr::Hash> names;
  const Namer name = [&](const Expr& expr) { return names.at(expr); };
  for (const Expr& expr : post_order(lowered)) {
    std::string text =
        expr.kind() == Kind::result
            ? fmt::format("{}({})", expr.type(), fmt::format(fmt::runtime(result_format), expr.slot()))
            : spell(expr, name);
    if (!expr.operands().empty()) {
      const std::string variable = fmt::format("t{}", names.size());
      computation.statements +=
          fmt::format("const {} {} = {};\n", expr.type(), variable, std::exchange(text, variable));
    }
    names.emplace(expr, std::move(text));
  }
  computation.value = name(lowered);

  // A store saturates several lanes at once.
  const DType output = writer_.problem().output.dtype();
  const std::optional<Expr> unsaturated = quantized_operand(lowered);
  const bool saturates = unsaturated && lowered.target() == output;
  computation.stored_value =
      saturates ? saturating(*unsaturated, output, name(*unsaturated)) : computation.value;
  computation.stored_type = saturates ? "Saturating" : name_of(arithmetic_type(output));
  return computation;
}

std::string Emitter::store(const Computation& computation) {
  const Operand& output = writer_.problem().output;
  const Dim offset = offset_of(std::span(lanes_.at).first(output.rank()), output.strides);
  // All lanes compute before any stores, since the compiler must assume that a store changes what they load.
  const std::string values =
      fmt::format("{} values[{}];\n", computation.stored_type, lanes_.count) +
      for_each_lane(fmt::format("{}values[lane] = {};\n", computation.statements, computation.stored_value));
  if (is_contiguous(offset)) {
    const Dim first = at_first_lane(offset);
    return values + fmt::format("store_run<{}>({} + ({}), values, {});\n", alignment_at(output, first),
                                writer_.use_output(), print(first), print(lanes_.in_range));
  }
  return values + for_each_lane(fmt::format("if ({}) {}[{}] = convert<{}>(values[lane]);\n", lane_exists(),
                                            writer_.use_output(), print(offset), output.dtype()));
}

}  // namespace camshaft::cuda
