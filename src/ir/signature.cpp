#include "ir/signature.h"

#include <algorithm>

#include "base/error.h"
#include "ir/symbol_uses.h"

namespace camshaft {
namespace {

size_t find_port(std::span<const NamedType> ports, std::string_view name, std::string_view side) {
  const auto found = std::ranges::find(ports, name, &NamedType::name);
  if (found != ports.end()) return found - ports.begin();
  Error error = argument_error("the model has no {0} named {1}; its {0}s are", side, in_quotes(name));
  for (const NamedType& port : ports) error.detail(fmt::format("{}  {}", in_quotes(port.name), port.type));
  throw Error(error);
}

Error mismatch(const NamedType& port, const GivenType& given) {
  return argument_error("input {} was given {}, but the model takes {}", in_quotes(port.name),
                        describe(given.dtype, given.shape), port.type);
}

bool fits(std::span<const int64_t> sizes, const Shape& shape) {
  return std::ranges::equal(sizes, shape,
                            [](int64_t size, const Dim& dim) { return !dim.is_constant() || dim == size; });
}

std::string advice_on_shape(std::vector<int64_t> given, const Shape& wanted) {
  if (fits(given, Shape(wanted.begin() + std::min<ptrdiff_t>(std::ssize(wanted), 1), wanted.end())))
    return "add a batch axis in front";
  if (given.size() == 4) {
    std::rotate(given.begin() + 1, given.begin() + 3, given.end());
    if (fits(given, wanted)) return "this looks like NHWC data, and the model takes NCHW";
  }
  return "give data of that shape; a size that the model leaves open is fixed only by --shape";
}

/// `message` with the values of the measured and derived symbols in place of their names.
std::string with_values(std::string_view message, const Signature& signature, std::span<const int64_t> sizes,
                        int stage) {
  return with_late_symbols_as(message, signature, [&](int number) {
    if (signature.symbols[number].stage > stage) return signature.symbols[number].name;
    return fmt::format("{}{}", sizes[number], std::abs(sizes[number]) < Symbol::farthest ? "" : " or beyond");
  });
}

}  // namespace

void encode(ByteWriter& writer, const Symbol& symbol) {
  writer(symbol.name, symbol.range.least, symbol.range.most, symbol.usual, symbol.measured, symbol.formula,
         symbol.stage, symbol.most.has_value(), symbol.most.value_or(0));
}

void decode(ByteReader& reader, Symbol& symbol) {
  bool bounded = false;
  Dim most;
  reader(symbol.name, symbol.range.least, symbol.range.most, symbol.usual, symbol.measured, symbol.formula,
         symbol.stage, bounded, most);
  if (bounded) symbol.most = most;
}

Sizes Signature::usual_sizes() const {
  Sizes sizes(symbols.size());
  std::ranges::transform(symbols, sizes.begin(), &Symbol::usual);
  return sizes;
}

void Signature::check_input(size_t port, const GivenType& given) const {
  const NamedType& input = inputs[port];
  if (!fits(given.shape, input.type.shape))
    throw mismatch(input, given).hint(advice_on_shape(given.shape, input.type.shape));
  if (given.dtype != input.type.dtype)
    throw mismatch(input, given).hint(fmt::format("convert the data to {}", input.type.dtype));
  for (size_t axis = 0; axis < given.shape.size(); ++axis) {
    const Dim& dim = input.type.shape[axis];
    const auto [least, most] = dim.range();
    if (given.shape[axis] >= least && given.shape[axis] <= most) continue;
    if (most == Interval::unbounded)
      throw mismatch(input, given).detail(fmt::format("{} is at least {}", dim, least));
    throw mismatch(input, given)
        .detail(fmt::format("the engine was built for {} from {} to {}", dim, least, most))
        .hint("build it with a wider --shape range, or with none");
  }
}

Sizes Signature::bind(std::span<const GivenType> given) const {
  if (given.size() != inputs.size())
    throw argument_error("{} inputs were given, but the model takes {}", given.size(), inputs.size());
  Sizes sizes = usual_sizes();
  std::vector<const NamedType*> set_by(symbols.size());
  for (size_t port = 0; port < inputs.size(); ++port) {
    check_input(port, given[port]);
    for (size_t axis = 0; axis < given[port].shape.size(); ++axis) {
      const Atom* symbol = inputs[port].type.shape[axis].as_atom();
      if (symbol == nullptr) continue;
      const int64_t size = given[port].shape[axis];
      if (const NamedType* other = set_by.at(symbol->number);
          other != nullptr && sizes[symbol->number] != size) {
        throw mismatch(inputs[port], given[port])
            .detail(fmt::format("{} is already {}, from input {}", symbol->name, sizes[symbol->number],
                                in_quotes(other->name)));
      }
      sizes[symbol->number] = size;
      set_by[symbol->number] = &inputs[port];
    }
  }
  derive(sizes);
  check_assumptions(sizes);
  return sizes;
}

void Signature::check_assumptions(std::span<const int64_t> sizes, int stage) const {
  for (const Assumption& assumption : assumptions) {
    if (assumption.stage != stage || assumption.slack.evaluate(sizes) >= 0) continue;
    Error error =
        argument_error("the model cannot run {}: {}", stage == 0 ? "at these sizes" : "on this data",
                       with_values(assumption.message, *this, sizes, stage));
    for (size_t i = 0; i < symbols.size(); ++i) {
      const Symbol& symbol = symbols[i];
      if (!symbol.measured && symbol.formula.empty())
        error.detail(fmt::format("{} = {}", symbol.name, sizes[i]));
    }
    throw Error(error);
  }
}

void Signature::derive(Sizes& sizes, int stage) const {
  for (size_t i = 0; i < symbols.size(); ++i) {
    const Symbol& symbol = symbols[i];
    if (symbol.stage == stage && !symbol.formula.empty())
      sizes[i] = std::max(symbol.range.least, std::min(symbol.formula.evaluate(sizes), symbol.range.most));
  }
}

void Signature::enter_stage(int stage, std::span<const int64_t> readings, Sizes& sizes) const {
  for (size_t i = 0; i < symbols.size(); ++i) {
    const Symbol& symbol = symbols[i];
    if (symbol.stage != stage || !symbol.measured) continue;
    sizes[i] = std::clamp(readings[i], -Symbol::farthest, Symbol::farthest);
    const int64_t most = symbol.most ? symbol.most->evaluate(sizes) : symbol.range.most;
    ensure(sizes[i] >= symbol.range.least && sizes[i] <= most, "{} was measured as {}, outside {} to {}",
           symbol.name, sizes[i], symbol.range.least, most);
  }
  derive(sizes, stage);
  check_assumptions(sizes, stage);
}

int Signature::stage_of(const Dim& size) const {
  int stage = 0;
  size.for_each_symbol([&](int number) { stage = std::max(stage, symbols.at(number).stage); });
  return stage;
}

int Signature::stage_of(std::span<const Dim> shape) const {
  int stage = 0;
  for (const Dim& size : shape) stage = std::max(stage, stage_of(size));
  return stage;
}

size_t Signature::input_port(std::string_view name) const { return find_port(inputs, name, "input"); }

size_t Signature::output_port(std::string_view name) const { return find_port(outputs, name, "output"); }

}  // namespace camshaft
