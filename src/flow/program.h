// The host program around graphs. Tensors and sequences lie in numbered registers, on the device. Whatever
// the host decides by is an integer, and lies in a symbol, so that conditions and positions are `Dim`s.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "camshaft/error.h"
#include "flow/type.h"
#include "ir/graph.h"

namespace camshaft::plan {
class Plan;
}

namespace camshaft::flow {

using Register = int;
using Registers = std::vector<Register>;
/// For an input that is not read, or an output that is not kept.
constexpr Register no_register = -1;

class Callee;
class Variants;
struct Instruction;
using Block = std::vector<Instruction>;

/// Straight-line tensor code, with symbols of its own.
struct Segment {
  static constexpr int private_symbol = -1;

  Graph graph;  // Until it is compiled.
  Signature signature;
  /// The program's number for each of the graph's symbols. Those that the graph measures or derives flow out.
  std::vector<int> symbols;
  std::shared_ptr<const plan::Plan> plan;  // None if it has no outputs, and so only checks sizes.
};

// clang-format off
struct Run { std::shared_ptr<Segment> segment; };
struct If { Dim condition; Block then; Block otherwise; };       ///< The blocks set its outputs.
struct Loop { int counter; Dim trips; Dim condition; Block body; };  ///< Tests the condition before each trip.
struct Defer { std::shared_ptr<Variants> variants; };            ///< Runs the variant that suits its inputs.
struct Call { std::shared_ptr<const Callee> callee; std::vector<Type> results; };
struct Fail { Error error; };

struct Move {};                         ///< Each input to its output, all at once. No input gives nothing.
struct Load { Tensor constant; };
struct Seed { const void* source; std::optional<uint64_t> first; };  ///< An i64 that counts up for each source.
struct Empty { TensorType type; };      ///< A tensor whose first size is 0.
struct Append { bool as_row; };         ///< Extends input 0, which began as `Empty`, along its first axis.

struct Assign { int symbol; Dim value; };
struct ReadScalar { int symbol; };      ///< Waits, and clamps to `Symbol::farthest`.
struct ReadSize { int symbol; int axis; };
struct ReadLength { int symbol; };
struct ReadPresence { int symbol; };
struct Unwrap {};                       ///< Fails if its input is absent.

// A position counts from the end if it is negative.
struct Collect {};                      ///< A sequence of its inputs.
struct Pick { Dim position; };
struct Insert { std::optional<Dim> position; };  ///< Input 1 into input 0, at the end unless it is told.
struct Erase { Dim position; };
// clang-format on

using Action =
    std::variant<Run, If, Loop, Defer, Call, Fail, Move, Load, Seed, Empty, Append, Assign, ReadScalar,
                 ReadSize, ReadLength, ReadPresence, Unwrap, Collect, Pick, Insert, Erase>;

struct Instruction {
  Action action;
  Registers inputs;
  Registers outputs;
  std::string origin;  // The ONNX node, for errors.
  Registers released;  // Nothing reads these afterwards.
  int number = 0;      // In the order of the text.

  /// The blocks inside it.
  [[nodiscard]] std::vector<Block*> blocks();
};

struct Parameter {
  std::string name;
  Type type;
};

/// What a model takes and gives.
struct Interface {
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;  // In terms of the symbols of `given`.
  /// Those inputs that are plain tensors of a known rank. Their open sizes are the program's first symbols.
  Signature given;
};

/// Its inputs are its first registers.
struct Program {
  Block body;
  Registers results;
  int input_count = 0;
  int register_count = 0;
  int symbol_count = 0;
  int instruction_count = 0;
};

/// Visits each instruction before those inside it. It does not enter deferred parts.
void for_each_instruction(Block& block, const std::function<void(Instruction&)>& visit);

/// What a program has to have compiled, in an order that is the same for every import of its model.
struct Parts {
  std::vector<Segment*> segments;  // Those with outputs, in prepared variants too.
  std::vector<Variants*> deferred;
};

Parts parts_of(Program& program);

/// Whether a segment takes the symbol from the program.
inline bool is_given(const Symbol& symbol) { return !symbol.measured && symbol.formula.empty(); }

/// Numbers the instructions, and has each register released after its last use.
void plan_lifetimes(Program& program);

}  // namespace camshaft::flow
