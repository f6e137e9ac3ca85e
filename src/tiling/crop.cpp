#include "tiling/crop.h"

#include "base/error.h"
#include "ops/map.h"
#include "ops/reduce.h"
#include "ops/views.h"

namespace camshaft::tiling {
namespace {

/// Most primitives take their shape from their inputs.
Op with_shape(const Op& op, const Shape& shape) {
  if (const auto* map = op.as<ops::Map>()) return ops::Map{{map->type.dtype, shape}, map->body};
  if (const auto* slice = op.as<ops::Slice>()) return ops::Slice{shape, slice->starts, slice->steps};
  if (op.is<ops::Reshape>()) return ops::Reshape{shape};
  if (const auto* reduce = op.as<ops::Reduce>()) {
    ops::Reduce changed = *reduce;
    changed.loops.shape = shape;
    return changed;
  }
  return op;
}

class Cropper {
 public:
  Cropper(const Timeline& timeline, Span span, std::span<const Direction> directions)
      : timeline_(timeline),
        span_(span),
        directions_(directions),
        tile_(timeline.graph().without_tensors()),
        copies_(timeline.graph().value_count()) {
    if (span.end <= timeline.first_measure()) forget_measured_sizes();
    for (const Direction& direction : directions) add_symbols(direction.sweep);
  }

  Graph run(std::span<const Value* const> outputs) && {
    for (const Value* input : timeline_.imports(span_))
      copies_[input->id] = tile_.add_input(input->name, {input->dtype(), shape_of(*input)});
    for (int position = span_.begin; position < span_.end; ++position) add(timeline_.node(position));
    for (const Value* output : outputs) tile_.add_output(output->name, copy_of(*output));
    return std::move(tile_);
  }

 private:
  void forget_measured_sizes() {
    std::vector<int> stages;
    for (const Symbol& symbol : tile_.signature().symbols)
      stages.push_back(symbol.stage > 0 ? Symbol::never : 0);
    tile_.set_stages(stages);
  }

  void add_symbols(const Sweep& sweep) {
    const Sweep::Tiles tiles = sweep.at(timeline_.sizes());
    const bool is_fixed = sweep.periods.is_constant();
    const size_t number = shifts_.size();
    shifts_.push_back(tile_.add_symbol(fmt::format("tile_shift_{}", number),
                                       {0, is_fixed ? tiles.cut : sweep.periods.range().most}, 0));
    const Dim length = tile_.add_symbol(fmt::format("tile_length_{}", number), {0, tiles.length},
                                        std::min(tiles.length, tile_.usual(sweep.periods)));
    cuts_.push_back(is_fixed ? tiles.cut : sweep.periods - length);
  }

  /// For each axis of `value`, how far it moves in so many periods of each direction.
  [[nodiscard]] Indices distances(const Value& value, const Indices& periods) const {
    Indices moved(value.rank());
    for (size_t k = 0; k < directions_.size(); ++k) {
      if (const Motion& motion = directions_[k].of(value); motion.moves())
        moved[motion.axis] = periods[k] * motion.rate;
    }
    return moved;
  }

  [[nodiscard]] Shape shape_of(const Value& value) const {
    Shape shape = distances(value, cuts_);
    for (int axis = 0; axis < value.rank(); ++axis) shape[axis] = value.shape()[axis] - shape[axis];
    return shape;
  }

  Value* copy_of(const Value& value) {
    Value*& copy = copies_[value.id];
    if (copy == nullptr) copy = tile_.add_constant(value.constant.value());
    return copy;
  }

  /// Expressions go on working out positions in the whole tensors, and only then look into the crops. The
  /// shift cancels wherever it makes no difference; elsewhere it becomes an argument of the kernel.
  [[nodiscard]] Op cropped_op(const Node& node, const Shape& shape) const {
    const Shape& whole = node.output()->shape();
    if (shape == whole) return node.op;
    const Indices origin = distances(*node.output(), shifts_);
    const auto in_whole = [&](const Atom& atom) -> std::optional<Dim> {
      const int axis = atom.number;
      if (atom.kind != Atom::Kind::index || axis >= std::ssize(shape) || shape[axis] == whole[axis])
        return std::nullopt;
      return origin[axis] + Dim::index(axis, shape[axis]);
    };
    const auto shifted = [&](const Expr& part) -> Expr {
      if (part.kind() == Expr::Kind::integer) return part.dim().substitute(in_whole);
      if (part.kind() != Expr::Kind::load) return part;
      std::vector<Expr> indices;
      for (const Dim& start : distances(*node.inputs[part.slot()], shifts_))
        indices.push_back(part.operands()[indices.size()] - Expr(start));
      return part.with_operands(std::move(indices));
    };
    return with_shape(node.op, shape).with_expressions([&](const Expr& root) {
      return rewrite(root, shifted);
    });
  }

  /// What a tile of a Concat takes of a constant, such as a grid of coordinates.
  Value* share_of(Value* constant, const Node& concat) {
    const int joined = concat.op.as<ops::Concat>()->axis;
    Shape shape = shape_of(*concat.output());
    if (shape == concat.output()->shape()) return constant;
    shape[joined] = constant->shape()[joined];
    Indices at = counters(shape);
    for (size_t axis = 0; const Dim& start : distances(*concat.output(), shifts_)) at[axis++] += start;
    return tile_.add(ops::Map{{constant->dtype(), shape}, Expr::load(0, constant->dtype(), at)}, {constant},
                     concat.origins);
  }

  void add(const Node& node) {
    const Value& whole = *node.output();
    const Shape shape = shape_of(whole);
    std::vector<Value*> inputs;
    for (const Value* input : node.inputs) {
      const bool is_shared_out = input->constant && node.op.is<ops::Concat>();
      inputs.push_back(is_shared_out ? share_of(copy_of(*input), node) : copy_of(*input));
    }
    Value* crop = copies_[whole.id] = tile_.add(cropped_op(node, shape), std::move(inputs), node.origins);
    ensure(crop->shape() == shape, "a tile of {} came out as {}, not [{}]", whole.type, crop->type,
           join(shape, ","));
    crop->type.dtype = whole.dtype();
    crop->name = whole.name;
    crop->producer->note = node.note;
  }

  const Timeline& timeline_;
  Span span_;
  std::span<const Direction> directions_;
  Graph tile_;
  std::vector<Value*> copies_;  // By value id.
  Indices shifts_;              // By direction, in periods.
  Indices cuts_;
};

}  // namespace

Graph crop_graph(const Timeline& timeline, Span span, std::span<const Direction> directions,
                 std::span<const Value* const> outputs) {
  return Cropper(timeline, span, directions).run(outputs);
}

}  // namespace camshaft::tiling
