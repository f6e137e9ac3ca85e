// What a model takes and gives, and how the shapes of a run's inputs decide its open sizes.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/dim_encoding.h"
#include "ir/formula.h"
#include "ir/shape.h"

namespace camshaft {

/// An open size. An input's shape gives it, or a `Measure` reads it from a tensor during the run, or the host
/// derives it from symbols with lower numbers.
struct Symbol {
  /// The stage of a symbol whose Measure was found needless.
  static constexpr int never = std::numeric_limits<int>::max();
  /// Readings stop here. No tensor reaches so far, and the limits of int64, for "to the end", would overflow.
  static constexpr int64_t farthest = int64_t{1} << 56;

  std::string name;
  Interval range;
  int64_t usual = 1;  // What to tune for.
  bool measured = false;
  std::optional<Dim> most;  // An upper bound that whatever is measured keeps to, in earlier symbols.
  Formula formula;          // Of a derived one. The result is clamped to `range`.
  int stage = 0;  // How many times a run has waited for measurements by the time that this is known.
};

void encode(ByteWriter& writer, const Symbol& symbol);
void decode(ByteReader& reader, Symbol& symbol);

/// Something about the open sizes that the graph relies on: `slack` is not negative.
struct Assumption {
  Dim slack;
  std::string message;  // Says what is wrong when it fails.
  int stage = 0;        // When `slack` is known.

  void fields(auto& archive) { archive(slack, message, stage); }
};

struct NamedType {
  std::string name;
  TensorType type;

  void fields(auto& archive) { archive(name, type.dtype, type.shape); }
};

/// The type of a tensor that the caller supplies.
struct GivenType {
  DType dtype = DType::f32;
  std::vector<int64_t> shape;
};

struct Signature {
  std::vector<NamedType> inputs;  // Each axis is a constant or one symbol.
  std::vector<NamedType> outputs;
  std::vector<Symbol> symbols;
  std::vector<Assumption> assumptions;

  [[nodiscard]] Sizes usual_sizes() const;
  /// The open sizes for these inputs, in port order. Throws an argument error that names what was given and
  /// what the model takes. Those of later stages keep their usual values.
  [[nodiscard]] Sizes bind(std::span<const GivenType> given) const;
  /// Checks one input on its own.
  void check_input(size_t port, const GivenType& given) const;
  /// Throws an argument error if `sizes` break an assumption of that stage.
  void check_assumptions(std::span<const int64_t> sizes, int stage = 0) const;
  /// Works out the derived symbols of one stage.
  void derive(Sizes& sizes, int stage = 0) const;
  /// Completes `sizes` for a later stage and checks them. `readings` has what was measured, by symbol.
  void enter_stage(int stage, std::span<const int64_t> readings, Sizes& sizes) const;

  /// The first stage in which these are known.
  [[nodiscard]] int stage_of(const Dim& size) const;
  [[nodiscard]] int stage_of(std::span<const Dim> shape) const;
  /// Whether only the run itself reveals this output's shape.
  [[nodiscard]] bool is_measured(size_t output) const { return stage_of(outputs[output].type.shape) > 0; }

  /// These throw an argument error that lists the names there are.
  [[nodiscard]] size_t input_port(std::string_view name) const;
  [[nodiscard]] size_t output_port(std::string_view name) const;

  void fields(auto& archive) { archive(inputs, outputs, symbols, assumptions); }
};

}  // namespace camshaft
