// Compiling a tile program. Running one is in tile_evaluation.cpp.
#include "cpu/tile_program.h"

#include <map>

#include "base/numeric.h"
#include "cpu/simd.h"

namespace camshaft::cpu {
namespace {

using Kind = Operation::Kind;

/// No loop has this bit, so only `TileFrame::everything` triggers it.
constexpr LoopSet first_tile = only(63);

LoopSet output_loops(const Dataflow& flow) {
  return flow.loops_with(Loop::Role::outer) | flow.loops_with(Loop::Role::across);
}

}  // namespace

TileProgram::TileProgram(const Dataflow& flow, const Expression& expression, const Tiling& tiling,
                         LoopSet wanted, ScratchPlan& scratch)
    : tiling_(tiling) {
  const std::vector<LoopSet> dependences = flow.dependences(expression);
  std::vector<int> renumbered;
  for (Operation operation : expression) {
    const LoopSet loops = dependences[renumbered.size()];
    const Variation variation = Variation::of(loops, tiling);
    for (int& operand : operation.operands) {
      if (operand == Operation::absent) continue;
      operand = operation.is_arithmetic() ? spread(renumbered[operand], variation) : renumbered[operand];
    }
    renumbered.push_back(append(operation, variation, loops | first_tile));
  }
  spread(renumbered.back(), Variation::of(wanted, tiling));
  assign_registers(scratch);

  // A value that a later tile may use again must stay in its register.
  may_go_home_ = instructions_.back().is_arithmetic() && (wanted & ~instructions_.back().triggers) == 0;
}

int TileProgram::append(const Operation& operation, Variation variation, LoopSet triggers) {
  Instruction instruction = {operation, variation, triggers};
  instruction.width = size_of(operation.type);
  const auto type_of_operand = [&](int k) { return instructions_[operation.operands.at(k)].type; };
  if (operation.kind == Kind::call) {
    const int arity = arity_of(operation.fn);
    instruction.arithmetic = arithmetic_routine(operation.fn, type_of_operand(arity - 1));
    std::fill(instruction.operands.begin() + arity, instruction.operands.end(), operation.operands[0]);
  } else if (operation.kind == Kind::multiply_add) {
    instruction.arithmetic = simd::integers().multiply_add(operation.type, type_of_operand(0));
  } else if (operation.kind == Kind::saturate) {
    instruction.arithmetic = simd::integers().saturate;
  } else if (operation.kind == Kind::convert || operation.kind == Kind::spread) {
    instruction.move = move_routine(operation.type, type_of_operand(0));
  } else if (operation.kind == Kind::load) {
    instruction.stored_width = size_of(operation.stored);
    instruction.move = move_routine(operation.type, operation.stored);
    instruction.gather = gather_routine(operation.type, operation.stored);
  }
  instructions_.push_back(std::move(instruction));
  return static_cast<int>(instructions_.size()) - 1;
}

int TileProgram::spread(int value, Variation variation) {
  const Instruction& source = instructions_[value];
  if (source.variation == variation) return value;
  // Repeating a whole row fills the largest tile, which serves any other. Stretching rows depends on their
  // length.
  const LoopSet triggers = source.triggers | (source.variation.by_row ? only(tiling_.column_loop) : 0);
  return append(
      {.kind = Kind::spread, .type = source.type, .operands = {value, Operation::absent, Operation::absent}},
      variation, triggers);
}

/// A value shares its register only if its readers never run without it. The others are thereby hoisted.
void TileProgram::assign_registers(ScratchPlan& scratch) {
  std::vector<bool> lasting(instructions_.size());
  std::vector<int> reads(instructions_.size());
  lasting.back() = true;
  for (const Instruction& reader : instructions_) {
    for (const int operand : reader.operands) {
      if (operand == Operation::absent) continue;
      ++reads[operand];
      if (instructions_[operand].triggers != reader.triggers) lasting[operand] = true;
    }
  }

  const auto bytes_of = [&](const Instruction& instruction) {
    return round_up(instruction.variation.within(tiling_.size).count(), most_lanes) * instruction.width;
  };
  std::map<size_t, std::vector<ScratchPlan::Part<std::byte>>> spare;
  for (size_t i = 0; i < instructions_.size(); ++i) {
    Instruction& instruction = instructions_[i];
    auto& fitting = spare[bytes_of(instruction)];
    if (lasting[i] || fitting.empty()) {
      instruction.storage = scratch.reserve<std::byte>(bytes_of(instruction));
    } else {
      instruction.storage = fitting.back();
      fitting.pop_back();
    }
    for (const int operand : instruction.operands) {
      if (operand != Operation::absent && --reads[operand] == 0 && !lasting[operand])
        spare[bytes_of(instructions_[operand])].push_back(instructions_[operand].storage);
    }
  }
  values_ = scratch.reserve<const std::byte*>(instructions_.size());
}

TileWriter::TileWriter(const Dataflow& flow, const Tiling& tiling, ScratchPlan& scratch)
    : body_(flow, flow.expressions.back(), tiling, output_loops(flow), scratch),
      variation_(Variation::of(output_loops(flow), tiling)),
      steps_{flow.output.steps[tiling.row_loop], flow.output.steps[tiling.column_loop]},
      store_(move_routine(flow.output_type, body_.type())),
      converts_(flow.output_type != body_.type()) {}

}  // namespace camshaft::cpu
