// Running a tile program.
#include <algorithm>
#include <cstring>

#include "cpu/tile_program.h"

namespace camshaft::cpu {
namespace {

using Kind = Operation::Kind;

/// A move runs along rows, so it takes the tile transposed if that makes them longer or its stores
/// contiguous.
void move_tile(Move move, void* to, Steps to_steps, const void* from, Steps from_steps, TileSize size) {
  if (size.columns == 1 || (size.rows > 1 && to_steps.row == 1)) {
    move(to, {to_steps.column, to_steps.row}, from, {from_steps.column, from_steps.row},
         {size.columns, size.rows});
  } else {
    move(to, to_steps, from, from_steps, size);
  }
}

const std::byte* element_at(const std::byte* first, int64_t offset, size_t width) {
  return first + offset * static_cast<int64_t>(width);
}

const std::byte* tensor_of(const Operation& load, const TileFrame& frame) {
  return load.constant != nullptr ? load.constant : frame.inputs[load.slot];
}

const bool* find_flag(const bool* first, const bool* last, bool wanted) {
  const void* const found = std::memchr(first, wanted ? 1 : 0, last - first);
  return found != nullptr ? static_cast<const bool*>(found) : last;
}

/// One row's part of a value that a load depends on.
template <class T>
struct RowOperand {
  const T* first = nullptr;
  Steps steps = {0, 0};

  /// Null unless it differs along the row.
  [[nodiscard]] const T* varying(int64_t row) const {
    return steps.column != 0 ? first + row * steps.row : nullptr;
  }
  [[nodiscard]] T uniform(int64_t row, T otherwise) const {
    return first != nullptr && steps.column == 0 ? first[row * steps.row] : otherwise;
  }
};

}  // namespace

const std::byte* TileProgram::evaluate(const TileFrame& frame, LoopSet moved, std::byte* home) const {
  const std::byte** value = values_.in(frame.scratch);
  const Instruction* const homing = may_go_home_ && home != nullptr ? &instructions_.back() : nullptr;
  for (const Instruction& instruction : instructions_) {
    if ((instruction.triggers & moved) != 0)
      *value =
          execute(instruction, frame, &instruction == homing ? home : instruction.storage.in(frame.scratch));
    ++value;
  }
  return value[-1];
}

const std::byte* TileProgram::execute(const Instruction& instruction, const TileFrame& frame,
                                      std::byte* to) const {
  const std::byte* const* const values = values_.in(frame.scratch);
  const auto [a, b, c] = instruction.operands;
  const TileSize size = instruction.variation.within(frame.size);
  switch (instruction.kind) {
    case Kind::call:
    case Kind::multiply_add:
    case Kind::saturate:
      instruction.arithmetic(instruction.fn, to, values[a], values[b], values[c], size.count());
      break;
    case Kind::load: return load(instruction, frame, to);
    case Kind::result: return frame.results[instruction.slot];
    case Kind::literal:  // An i32 is the first half of its i64.
      std::visit([&](auto value) { std::memcpy(to, &value, sizeof(value)); }, instruction.scalar);
      break;
    case Kind::linear: count(instruction, frame, to); break;
    case Kind::convert: instruction.move(to, {}, values[a], {}, {1, size.count()}); break;
    case Kind::spread: fill(instruction, frame, to); break;
  }
  return to;
}

/// Fills as much of the largest tile as it can, so that it need not run again when only the tile's size
/// changes.
void TileProgram::fill(const Instruction& spread, const TileFrame& frame, std::byte* to) const {
  const int source = spread.operands[0];
  const Variation from = instructions_[source].variation;
  TileSize size = spread.variation.within(frame.size);
  if (!from.by_row) {
    const TileSize largest = spread.variation.within(tiling_.size);
    size = from.by_column ? TileSize{largest.rows, size.columns} : TileSize{1, largest.count()};
  }
  spread.move(to, {size.columns, 1}, values_.in(frame.scratch)[source], from.steps(frame.size), size);
}

void TileProgram::count(const Instruction& linear, const TileFrame& frame, std::byte* to) const {
  const TileSize size = linear.variation.within(frame.size);
  const Steps steps = steps_of(linear.linear);
  const int64_t first = linear.linear.at(frame.position);
  auto* out = reinterpret_cast<int64_t*>(to);
  for (int64_t row = 0; row < size.rows; ++row) {
    for (int64_t column = 0; column < size.columns; ++column)
      *out++ = first + row * steps.row + column * steps.column;
  }
}

const std::byte* TileProgram::load(const Instruction& load, const TileFrame& frame, std::byte* to) const {
  const int guard = load.operands[1];
  const bool guarded =  // Tiles in the interior go the fast way.
      guard != Operation::absent &&
      std::memchr(values_.in(frame.scratch)[guard], 0,
                  instructions_[guard].variation.within(frame.size).count()) != nullptr;
  if (guarded || load.operands[0] != Operation::absent) {
    load_rows(load, frame, guarded, to);
    return to;
  }

  const TileSize size = load.variation.within(frame.size);
  const Steps steps = steps_of(load.linear);
  const std::byte* const first =
      element_at(tensor_of(load, frame), load.linear.at(frame.position), load.stored_width);
  if (load.stored == load.type && load.type != DType::boolean && is_packed(steps, size)) return first;
  move_tile(load.move, to, {size.columns, 1}, first, steps, size);
  return to;
}

void TileProgram::load_rows(const Instruction& load, const TileFrame& frame, bool guarded,
                            std::byte* to) const {
  const auto operand = [&]<class T>(T, int index) -> RowOperand<T> {
    if (index == Operation::absent) return {};
    return {reinterpret_cast<const T*>(values_.in(frame.scratch)[index]),
            instructions_[index].variation.steps(frame.size)};
  };
  const RowOperand offsets = operand(int64_t{}, load.operands[0]);
  const RowOperand valid = operand(bool{}, guarded ? load.operands[1] : Operation::absent);
  const std::byte* const tensor = tensor_of(load, frame);
  const int64_t corner = load.linear.at(frame.position);
  const Steps steps = steps_of(load.linear);
  const auto [rows, columns] = load.variation.within(frame.size);
  if (guarded) std::memset(to, 0, rows * columns * load.width);

  for (int64_t row = 0; row < rows; ++row, to += columns * load.width) {
    if (!valid.uniform(row, true)) continue;
    const auto first = [&] { return corner + row * steps.row + offsets.uniform(row, 0); };
    const auto copy = [&](int64_t begin, int64_t end) {
      const std::byte* const from = element_at(tensor, first() + begin * steps.column, load.stored_width);
      load.move(to + begin * load.width, {}, from, steps, {1, end - begin});
    };
    const bool* const flags = valid.varying(row);
    if (offsets.varying(row) != nullptr) {
      load.gather(to, tensor, first(), steps.column, offsets.varying(row), flags, columns);
    } else if (flags == nullptr) {
      copy(0, columns);
    } else {
      const bool* const last = flags + columns;
      for (const bool* begin = find_flag(flags, last, true); begin != last;) {
        const bool* const end = find_flag(begin, last, false);
        copy(begin - flags, end - flags);
        begin = find_flag(end, last, true);
      }
    }
  }
}

void TileWriter::write(const TileFrame& frame, LoopSet moved, std::byte* corner) const {
  const TileSize size = variation_.within(frame.size);
  std::byte* const home = !converts_ && is_packed(steps_, size) ? corner : nullptr;
  const std::byte* const value = body_.evaluate(frame, moved, home);
  if (value != corner) move_tile(store_, corner, steps_, value, {size.columns, 1}, size);
}

}  // namespace camshaft::cpu
