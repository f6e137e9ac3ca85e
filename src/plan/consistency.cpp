#include "plan/consistency.h"

#include <algorithm>

#include "base/error.h"

namespace camshaft::plan {
namespace {

/// Whether `action` gets by without meeting a type or an operand that does not exist.
bool makes_sense(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind() != Error::Kind::internal;
  } catch (const std::exception&) {
    return false;
  }
  return true;
}

void check_waits(const Outline& outline) {
  constexpr std::string_view part = "the order of the steps";
  expect_consistent(outline.waits.size() <= outline.stage_ends.size(), part);
  for (size_t stage = 0; stage < outline.waits.size(); ++stage) {
    const Waits& waits = outline.waits[stage];
    const int steps = outline.stage_ends[stage] - (stage == 0 ? 0 : outline.stage_ends[stage - 1]);
    expect_consistent(waits.empty() || std::ssize(waits) == steps, part);
    for (size_t step = 0; step < waits.size(); ++step) {
      for (const int earlier : waits[step]) expect_consistent(is_index(earlier, step), part);
    }
  }
}

}  // namespace

void expect_consistent(bool holds, std::string_view part) {
  if (holds) return;
  throw file_error("the plan in this engine file is damaged: {} does not fit the rest", part)
      .hint("`camshaft build` makes a new engine from the ONNX model");
}

void check_stored(std::span<const Dim> sizes, const Signature& signature) {
  for (const Dim& size : sizes)
    size.for_each_symbol(
        [&](int number) { expect_consistent(is_index(number, signature.symbols.size()), "a size"); });
}

void check_stored(const Signature& signature) {
  const Sizes usual = signature.usual_sizes();
  for (const Symbol& symbol : signature.symbols) {
    expect_consistent(!symbol.name.empty() || (!symbol.measured && symbol.formula.empty()), "a size's name");
    check_stored(symbol.most.value_or(0), signature);
    expect_consistent(
        symbol.formula.empty() || makes_sense([&] { std::ignore = symbol.formula.evaluate(usual); }),
        "a size's formula");
  }
  for (const Assumption& assumption : signature.assumptions) check_stored(assumption.slack, signature);
  for (const std::span ports : {std::span(signature.inputs), std::span(signature.outputs)}) {
    for (const NamedType& port : ports) {
      expect_consistent(port.type.rank() <= max_rank && makes_sense([&] { size_of(port.type.dtype); }),
                        "the type of an input or output");
      check_stored(port.type.shape, signature);
    }
  }
}

void check_stored(const Outline& outline, size_t steps) {
  const Signature& signature = outline.signature;
  check_stored(signature);
  const std::vector<int>& ends = outline.stage_ends;
  expect_consistent(!ends.empty() && ends.front() >= 0 && std::ranges::is_sorted(ends) &&
                        std::cmp_equal(ends.back(), steps),
                    "the list of stages");
  for (const Symbol& symbol : signature.symbols)
    expect_consistent(symbol.stage == Symbol::never || is_index(symbol.stage, ends.size()), "a size's stage");
  check_waits(outline);

  for (const Buffer& buffer : outline.buffers) {
    check_stored(buffer.bytes, signature);
    const bool fits = [&] {
      switch (buffer.role) {
        case Buffer::Role::input: return buffer.stage == 0 && is_index(buffer.port, signature.inputs.size());
        case Buffer::Role::output: return is_index(buffer.port, signature.outputs.size());
        case Buffer::Role::activation:
          return buffer.first_step >= 0 && buffer.first_step <= buffer.last_step &&
                 is_index(buffer.steps_early, steps + 1) && is_index(buffer.steps_late, steps + 1);
        case Buffer::Role::readings:
          return buffer.bytes == std::ssize(signature.symbols) * static_cast<int64_t>(sizeof(int64_t));
      }
      return false;
    }();
    expect_consistent(fits && is_index(buffer.stage, ends.size()), "a buffer");
  }
}

}  // namespace camshaft::plan
