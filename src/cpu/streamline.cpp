#include "cpu/streamline.h"

#include <algorithm>
#include <cmath>

#include "cpu/routines.h"
#include "ir/saturation.h"

namespace camshaft::cpu {
namespace {

using Kind = Operation::Kind;
constexpr int none = Operation::absent;

bool is_narrow(DType type) { return is_byte(type) || type == DType::i32; }

/// Bounds on an integer. They may overshoot, and are exact near the ends of an i32.
struct Reach {
  double least = -0x1p63;
  double most = 0x1p63;

  static Reach of(DType type) { return {limits_of(type).first, limits_of(type).second}; }
  [[nodiscard]] bool fits_word() const { return least >= -0x1p31 && most < 0x1p31; }

  /// Of `fn` on this and `other`.
  [[nodiscard]] Reach after(Fn fn, Reach other) const {
    if (!fits_word() || !other.fits_word()) return {};
    switch (fn) {
      case Fn::add: return {least + other.least, most + other.most};
      case Fn::subtract: return {least - other.most, most - other.least};
      case Fn::multiply: {
        const auto [low, high] =
            std::minmax({least * other.least, least * other.most, most * other.least, most * other.most});
        return {low, high};
      }
      case Fn::min:
      case Fn::max:
      case Fn::select: return {std::min(least, other.least), std::max(most, other.most)};
      default: return {};
    }
  }
};

/// Leaves only what `root` needs, with `root` last.
Expression pruned(Expression expression, int root) {
  std::vector<bool> needed(root + 1);
  needed[root] = true;
  for (int i = root; i >= 0; --i) {
    for (const int operand : expression[i].operands) {
      if (needed[i] && operand != none) needed[operand] = true;
    }
  }

  Expression kept;
  std::vector<int> renumbered(root + 1);
  for (int i = 0; i <= root; ++i) {
    if (!needed[i]) continue;
    for (int& operand : expression[i].operands) operand = operand == none ? none : renumbered[operand];
    renumbered[i] = static_cast<int>(kept.size());
    kept.push_back(std::move(expression[i]));
  }
  return kept;
}

/// For each result, its reach if it is held as an i32.
using WordResults = std::vector<std::optional<Reach>>;

/// Gives each i64 a narrow twin where it can, lets each reader take whichever serves it, and drops the rest.
class Narrowing {
 public:
  Narrowing(const Expression& expression, const WordResults& results) : results_(results) {
    for (const Operation& operation : expression) values_.push_back(translate(operation));
  }

  /// For a value that is about to be stored as `dtype`.
  Expression stored_as(DType dtype) && {
    const Value& root = values_.back();
    return pruned(std::move(operations_), is_narrow(dtype) && root.narrow != none ? root.narrow : root.plain);
  }

  /// The reach of a sum of `count` values, if they and it can be i32.
  [[nodiscard]] std::optional<Reach> reach_of_sum(double count) const {
    const Value& root = values_.back();
    const Reach sum = root.reach.after(Fn::multiply, {0, count});
    return root.narrow != none && sum.fits_word() ? std::optional(sum) : std::nullopt;
  }

  Expression as_words() && {
    const int root = converted(values_.back().narrow, DType::i32);
    return pruned(std::move(operations_), root);
  }

 private:
  struct Value {
    int plain = none;   // In its own type.
    int narrow = none;  // An i8, u8 or i32 that has the same lowest 32 bits.
    Reach reach;
  };

  int emit(Operation operation) {
    operations_.push_back(std::move(operation));
    return static_cast<int>(operations_.size()) - 1;
  }

  int emit_as(Operation operation, DType type) {
    operation.type = type;
    return emit(std::move(operation));
  }

  /// A load converts as it goes, unless it gathers.
  int converted(int value, DType type) {
    const Operation& source = operations_[value];
    if (source.type == type) return value;
    if (source.kind == Kind::load && source.type == source.stored && source.operands[0] == none)
      return emit_as(source, type);
    return emit({.kind = Kind::convert, .type = type, .operands = {value, none, none}});
  }

  Value translate(const Operation& given) {
    Operation operation = given;
    for (int& operand : operation.operands) operand = operand == none ? none : values_[operand].plain;
    if (given.kind == Kind::convert) return translate_conversion(values_[given.operands[0]], given.type);
    const int plain = emit(operation);
    if (given.type != DType::i64) return {plain};

    if (given.kind == Kind::literal) {
      const auto number = value_as<double>(given.scalar);
      return {plain, emit_as(operation, DType::i32), {number, number}};
    }
    if (given.kind == Kind::load && is_narrow(given.stored))
      return {plain, emit_as(operation, given.stored), Reach::of(given.stored)};
    if (given.kind == Kind::result && results_[given.slot]) {
      const int word = emit_as(operation, DType::i32);
      return {converted(word, DType::i64), word, *results_[given.slot]};
    }
    return given.kind == Kind::call ? translate_call(given, plain) : Value{plain};
  }

  Value translate_conversion(const Value& from, DType type) {
    if (from.narrow != none && (is_narrow(type) || (type == DType::f32 && from.reach.fits_word())))
      return {converted(from.narrow, type)};
    const DType source = operations_[from.plain].type;
    const int plain = emit({.kind = Kind::convert, .type = type, .operands = {from.plain, none, none}});
    return is_narrow(source) ? Value{plain, from.plain, Reach::of(source)} : Value{plain};
  }

  Value translate_call(const Operation& call, int plain) {
    const bool selects = call.fn == Fn::select;
    const bool orders = call.fn == Fn::min || call.fn == Fn::max;
    const bool wraps =
        call.fn == Fn::add || call.fn == Fn::subtract || call.fn == Fn::multiply || call.fn == Fn::bit_and;
    if (!selects && !orders && !wraps) return {plain};

    const int first = selects ? 1 : 0;
    const Value& a = values_[call.operands[first]];
    const Value& b = values_[call.operands[first + 1]];
    const Reach reach = a.reach.after(call.fn, b.reach);
    if (a.narrow == none || b.narrow == none || (orders && !reach.fits_word())) return {plain};
    Operation twin = operations_[plain];
    twin.operands[first] = converted(a.narrow, DType::i32);
    twin.operands[first + 1] = converted(b.narrow, DType::i32);
    return {plain, emit_as(twin, DType::i32), reach};
  }

  const WordResults& results_;
  Expression operations_;
  std::vector<Value> values_;  // For each of the given operations.
};

/// Joins an operation with its only reader, unless it changes less often and so is better computed apart.
class Joining {
 public:
  Joining(Expression expression, std::vector<LoopSet> dependences)
      : operations_(std::move(expression)), dependences_(std::move(dependences)), reads_(operations_.size()) {
    for (const Operation& reader : operations_) {
      for (const int operand : reader.operands) {
        if (operand != none) ++reads_[operand];
      }
    }
  }

  Expression joined() && {
    const int last = static_cast<int>(operations_.size()) - 1;
    for (int i = 0; i <= last; ++i) {
      if (is_float_call(i, Fn::add)) join_sum(i);
      if (operations_[i].kind == Kind::saturate) join_saturation(i);
    }
    return pruned(std::move(operations_), last);
  }

 private:
  [[nodiscard]] bool is_float_call(int i, Fn fn) const {
    return operations_[i].kind == Kind::call && operations_[i].fn == fn && operations_[i].type == DType::f32;
  }
  [[nodiscard]] bool is_literal(int i, double number) const {
    return operations_[i].kind == Kind::literal && value_as<double>(operations_[i].scalar) == number;
  }
  [[nodiscard]] bool may_join(int operand, int reader) const {
    return reads_[operand] == 1 && dependences_[operand] == dependences_[reader];
  }

  void join_sum(int sum) {
    for (const int side : {0, 1}) {
      const int product = operations_[sum].operands[side];
      if (!is_float_call(product, Fn::multiply) || !may_join(product, sum)) continue;
      std::array operands = operations_[product].operands;
      operands[2] = operations_[sum].operands[1 - side];
      const Operation& first = operations_[operands[0]];
      if (first.kind == Kind::convert && operations_[first.operands[0]].type == DType::i32)
        operands[0] = first.operands[0];
      operations_[sum] = {.kind = Kind::multiply_add, .operands = operands};
      return;
    }
  }

  void join_saturation(int saturation) {
    Operation& operation = operations_[saturation];
    const auto [sum, least, most] = operation.operands;
    const Reach whole = Reach::of(operation.type);
    if (operations_[sum].kind == Kind::multiply_add && may_join(sum, saturation) &&
        is_literal(least, whole.least) && is_literal(most, whole.most))
      operation = {.kind = Kind::multiply_add, .type = operation.type, .operands = operations_[sum].operands};
  }

  Expression operations_;
  std::vector<LoopSet> dependences_;
  std::vector<int> reads_;
};

}  // namespace

void streamline(Dataflow& flow) {
  double reduced = 1;
  for (const Loop& loop : flow.loops)
    reduced *= loop.role == Loop::Role::outer ? 1 : static_cast<double>(loop.extent);

  WordResults results;
  if (flow.reductions.empty()) results.emplace_back(Reach::of(DType::i32));
  for (size_t k = 0; k < flow.reductions.size(); ++k) {
    Narrowing element(flow.expressions[k], results);
    results.push_back(flow.reductions[k] == Reduction::sum ? element.reach_of_sum(reduced) : std::nullopt);
    flow.expressions[k] =
        results.back() ? std::move(element).as_words() : std::move(element).stored_as(DType::i64);
  }
  flow.expressions.back() = Narrowing(flow.expressions.back(), results).stored_as(flow.output_type);
  for (Expression& expression : flow.expressions)
    expression = Joining(expression, flow.dependences(expression)).joined();
}

}  // namespace camshaft::cpu
