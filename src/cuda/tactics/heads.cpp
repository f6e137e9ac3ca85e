#include "cuda/tactics/heads.h"

#include <limits>

#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/epilogue.h"
#include "ir/queries.h"
#include "ops/attention.h"

namespace camshaft::cuda {
namespace {

/// A count of keys beyond which `visible` is false. `key` is the counter of their loop, which follows the
/// queries'.
Dim keys_within(const Expr& visible, int key, const Dim& keys) {
  if (visible.kind() != Expr::Kind::call) return keys;
  const Expr& left = visible.operands().front();
  const Expr& right = visible.operands().back();
  if (visible.is_call(Fn::bit_and)) return min(keys_within(left, key, keys), keys_within(right, key, keys));
  if (!(visible.is_call(Fn::less) || visible.is_call(Fn::less_equal)) || left.kind() != Expr::Kind::integer ||
      right.kind() != Expr::Kind::integer)
    return keys;
  const Dim count = right.dim() - left.dim() + Dim::index(key, keys) + (visible.is_call(Fn::less) ? 0 : 1);
  const std::optional<Dim> growth = count.step_along(key - 1);
  const bool is_bound =
      count.index_mask() >> key == 0 && growth && growth->is_constant() && growth->value() >= 0;
  // Every task takes a step, even if that shows it nothing.
  return is_bound ? min(keys, max(count, 1)) : keys;
}

/// Gives the kernel `score_pair`, which turns the products of one query and two keys into their scores.
void write_score(KernelWriter& writer, const Heads& heads, const Expr& score) {
  const Dim first_key = Dim::index(3, ceil_div(heads.keys, 2)) * 2;
  Emitter emitter(writer, {.variables = {"batch", "query", "run"},
                           .at = heads.position(Dim::index(1, product(heads.batch)),
                                                Dim::index(2, heads.queries), first_key + Lanes::lane(2)),
                           .count = 2,
                           .in_range = min(2, heads.keys - first_key)});
  const Computation computation = emitter.compute(score, "pair[lane]");
  writer.append(fmt::format(
      "__forceinline__ void score_pair(const Arguments& args, int batch, int query, int run, f32* pair) "
      "{{\n{}{}}}\n",
      computation.fetch_statements(),
      emitter.for_each_lane(fmt::format("{}pair[lane] = {};\n", computation.statements, computation.value))));
}

}  // namespace

Heads::Heads(const Problem& problem)
    : batch(problem.output.shape().begin(), problem.output.shape().end() - 2),
      queries(problem.output.shape()[batch.size()]),
      keys(problem.inputs[1].shape().back()),
      width(static_cast<int>(problem.at_usual(problem.inputs[0].shape().back()))),
      columns(static_cast<int>(problem.at_usual(problem.output.shape().back()))),
      keys_seen(keys) {
  const Expr& score = problem.op.as<ops::Attention>()->score;
  if (score.is_call(Fn::select) && number_of(score.operands()[2]) == -std::numeric_limits<double>::infinity())
    keys_seen = keys_within(score.operands()[0], static_cast<int>(batch.size()) + 1, keys);
}

Indices Heads::position(const Dim& head, const Dim& row, const Dim& column) const {
  Indices at = unflatten(head, batch);
  at.insert(at.end(), {row, column});
  return at;
}

void Heads::write(KernelWriter& writer, int slabs, int tile_keys) const {
  const auto& attention = *writer.problem().op.as<ops::Attention>();
  writer.constant("kSlabs", slabs);
  writer.constant("kTileKeys", tile_keys);
  writer.constant("kRestKeys", keys.is_constant()
                                   ? round_up(std::max<int64_t>(keys.value() % tile_keys, 1), 16)
                                   : tile_keys);
  writer.constant("kWidth", width);
  writer.constant("kColumns", columns);
  writer.flag("kZeroesHidden", attention.zeroes == ops::Attention::Zeroes::hidden);
  writer.flag("kZeroesUndefined", attention.zeroes == ops::Attention::Zeroes::undefined);
  writer.size("queries", queries);
  writer.size("keys", keys);
  const Dim seen = keys_seen.at(position(Dim::index(1, product(batch)), Dim::index(2, queries), 0));
  writer.append(fmt::format(
      "__forceinline__ int keys_seen(const Arguments& args, int batch, int query) {{ return {}; }}\n",
      Emitter(writer, {.variables = {"batch", "query"}}).print(seen)));
  write_score(writer, *this, attention.score);
  write_epilogue(writer, attention.epilogue,
                 {product(batch), queries, columns, std::bind_front(&Heads::position, *this)}, 4);
}

}  // namespace camshaft::cuda
