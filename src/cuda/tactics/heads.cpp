#include "cuda/tactics/heads.h"

#include <limits>

#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/epilogue.h"
#include "ir/queries.h"
#include "ops/attention.h"
#include "ops/strided.h"

namespace camshaft::cuda {
namespace {

/// A warp holds its scores in blocks of so many queries and keys.
constexpr int64_t block_side = 8;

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

/// Whether `load` reads a constant of floats that has an entry for each query and key, as a bias by position
/// does.
bool is_score_table(const Problem& problem, const Heads& heads, const Expr& load) {
  if (load.kind() != Expr::Kind::load) return false;
  const Operand& table = problem.inputs[load.slot()];
  const std::optional<Indices> at = load.plain_indices();
  const auto query = static_cast<int>(heads.batch.size());
  if (!table.constant || (table.dtype() != DType::f32 && table.dtype() != DType::f16) || !at ||
      table.rank() < 2 || inside(*at, table.shape()) != Expr::literal(true))
    return false;
  const Shape matrix = {heads.queries, heads.keys};
  const auto follows_batch_only = [&](const Dim& index) { return index.index_mask() >> query == 0; };
  return proven_at_most(block_side, heads.queries) && proven_at_most(block_side, heads.keys) &&
         std::ranges::equal(std::span(table.shape()).last(2), matrix) &&
         std::ranges::equal(std::span(*at).last(2), counters(matrix, query)) &&
         std::all_of(at->begin(), at->end() - 2, follows_batch_only);
}

/// `[matrix][block of queries][block of keys][query][key]`, so that what a warp loads at once lies together.
Tensor in_blocks(const Tensor& table, int64_t queries, int64_t keys) {
  const int64_t matrices = table.size() / queries / keys;
  Tensor padded(table.dtype(), {matrices, round_up(queries, block_side), round_up(keys, block_side)});
  const ops::Strided rows = ops::Strided::dense(padded.shape());
  ops::copy_strided(table.dtype(), std::array{matrices, queries, keys}, table.data(),
                    {{queries * keys, keys, 1}}, padded.data(), rows);
  const int64_t pitch = padded.shape()[2];
  Tensor blocks(table.dtype(),
                {padded.size() / pitch / block_side, pitch / block_side, block_side, block_side});
  ops::copy_strided(table.dtype(), blocks.shape(), padded.data(),
                    {{block_side * pitch, block_side, pitch, 1}}, blocks.data(),
                    ops::Strided::dense(blocks.shape()));
  return blocks;
}

/// Gives the kernel a table, and the statement that loads a pair from it as result `number`.
std::string write_score_table(KernelWriter& writer, const Heads& heads, const Expr& load, int number) {
  const Operand& table = writer.problem().inputs[load.slot()];
  const int64_t queries = heads.queries.value();
  const int64_t keys = heads.keys.value();
  writer.prepared(
      fmt::format("score_table{}", number), table.dtype(),
      [tensor = table.constant.value(), queries, keys] { return in_blocks(tensor, queries, keys); });
  const Dim query = Dim::index(2, queries);
  const Dim key = Dim::index(3, ceil_div(keys, 2)) * 2;
  const Indices at = load.plain_indices().value();
  const size_t axes = at.size() - 2;
  const Dim matrix = offset_of(std::span(at).first(axes), dense_strides(std::span(table.shape()).first(axes)))
                         .at(heads.position(Dim::index(1, product(heads.batch)), 0, 0));
  const Dim block =
      (matrix * ceil_div(queries, block_side) + query / block_side) * ceil_div(keys, block_side) +
      key / block_side;
  const Dim offset = (block * block_side + query % block_side) * block_side + key % block_side;
  return fmt::format("const auto result{0} = load_run<2, {1}>(args.score_table{0} + ({2}));\n", number,
                     2 * size_of(table.dtype()),
                     Emitter(writer, {.variables = {"batch", "query", "run"}}).print(offset));
}

/// Gives the kernel `score_pair`, which turns the products of one query and two keys into their scores.
void write_score(KernelWriter& writer, const Heads& heads, const Expr& score) {
  const Dim first_key = Dim::index(3, ceil_div(heads.keys, 2)) * 2;
  Emitter emitter(writer, {.variables = {"batch", "query", "run"},
                           .at = heads.position(Dim::index(1, product(heads.batch)),
                                                Dim::index(2, heads.queries), first_key + Lanes::lane(2)),
                           .count = 2,
                           .in_range = min(2, heads.keys - first_key)});
  std::string tables;
  int count = 0;
  const Expr with_tables = rewrite(score, [&](const Expr& expr) {
    if (!is_score_table(writer.problem(), heads, expr)) return expr;
    tables += write_score_table(writer, heads, expr, ++count);
    return Expr::result(count, expr.type());
  });
  const Computation computation = emitter.compute(with_tables, "result{}[lane]");
  writer.append(fmt::format(
      "__forceinline__ void score_pair(const Arguments& args, int batch, int query, int run, f32* result0) "
      "{{\n{}{}}}\n",
      tables + computation.fetch_statements(),
      emitter.for_each_lane(
          fmt::format("{}result0[lane] = {};\n", computation.statements, computation.value))));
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
