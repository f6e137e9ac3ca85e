#include "passes/join_epilogues.h"

#include <algorithm>
#include <utility>

#include "ir/queries.h"
#include "ops/map.h"
#include "passes/products.h"

namespace camshaft::passes {
namespace {

/// Walks the epilogues in step.
class EpilogueJoiner {
 public:
  EpilogueJoiner(std::span<Node* const> products, int first_slot)
      : products_(products), first_slot_(first_slot), axis_(column_axis(*products[0])) {
    for (const Node* product : products) {
      columns_ += columns_of(*product);
      ExprSet& known = known_.emplace_back();
      for (const Expr& expr : post_order(epilogues_.emplace_back(epilogue_of(*product)))) {
        const bool has_known_operands =
            std::ranges::all_of(expr.operands(), [&](const Expr& e) { return known.contains(e); });
        if (has_known_operands && follows_column(expr, *product)) known.insert(expr);
      }
    }
  }

  std::optional<JoinedEpilogue> run() && {
    const std::optional<Expr> body = joined(epilogues_);
    return body ? std::optional(JoinedEpilogue{*body, std::move(inputs_)}) : std::nullopt;
  }

 private:
  using Peers = std::vector<Expr>;  // One from each product.

  static const Expr& epilogue_of(const Node& product) { return ops::product_of(product.op)->epilogue; }
  [[nodiscard]] uint64_t column_bit() const { return uint64_t{1} << axis_; }

  /// Whether the column settles it, given that the column settles its operands.
  [[nodiscard]] bool follows_column(const Expr& expr, const Node& product) const {
    if (expr.kind() == Expr::Kind::load) return product.inputs[expr.slot()]->constant.has_value();
    if (expr.kind() != Expr::Kind::integer) return expr.kind() != Expr::Kind::result;
    return !uses_symbols(expr.dim()) && (expr.index_mask() & ~column_bit()) == 0;
  }

  [[nodiscard]] bool is_known(const Expr& expr, size_t k) const {
    return expr.constant() || known_[k].contains(expr);
  }

  std::optional<Expr> joined(const Peers& peers) {
    const auto found = std::ranges::find(done_, peers, &std::pair<Peers, Expr>::first);
    if (found != done_.end()) return found->second;
    std::optional<Expr> expr = join_anew(peers);
    if (expr) done_.emplace_back(peers, *expr);
    return expr;
  }

  std::optional<Expr> join_anew(const Peers& peers) {
    const Expr& first = peers[0];
    bool all_known = true;
    for (size_t k = 0; k < peers.size(); ++k) {
      if (peers[k].type() != first.type()) return std::nullopt;
      all_known = all_known && is_known(peers[k], k);
    }
    const bool all_equal = std::ranges::count(peers, first) == std::ssize(peers);
    if (all_equal && first.kind() != Expr::Kind::load && first.operands().empty() &&
        (first.index_mask() & column_bit()) == 0)
      return first;
    if (all_known) return tabulated(peers);
    if (first.kind() == Expr::Kind::load) {
      if (std::optional<Expr> load = shared_load(peers)) return load;
    }
    // One product may lack a shift or a scale that another has.
    for (const auto& [fn, neutral] : {std::pair{Fn::add, -0.0F}, {Fn::multiply, 1.0F}}) {
      Peers rests = peers;
      Peers constants(peers.size(), Expr::literal(neutral));
      for (size_t k = 0; k < peers.size() && first.type() == DType::f32; ++k) {
        if (!peers[k].is_call(fn) || !is_known(peers[k].operands()[1], k)) continue;
        rests[k] = peers[k].operands()[0];
        constants[k] = peers[k].operands()[1];
      }
      if (rests == peers) continue;
      const std::optional<Expr> rest = joined(rests);
      const std::optional<Expr> constant = rest ? joined(constants) : std::nullopt;
      return rest && constant ? std::optional(call(fn, *rest, *constant)) : std::nullopt;
    }
    return joined_operation(peers);
  }

  std::optional<Expr> joined_operation(const Peers& peers) {
    const Expr& first = peers[0];
    const auto is_alike = [&](const Expr& peer) {
      if (first.kind() == Expr::Kind::call) return peer.is_call(first.fn());
      return first.kind() == Expr::Kind::cast && peer.kind() == Expr::Kind::cast &&
             peer.target() == first.target();
    };
    if (!std::ranges::all_of(peers, is_alike)) return std::nullopt;
    std::vector<Expr> operands;
    for (size_t place = 0; place < first.operands().size(); ++place) {
      Peers inner;
      for (const Expr& peer : peers) inner.push_back(peer.operands()[place]);
      const std::optional<Expr> operand = joined(inner);
      if (!operand) return std::nullopt;
      operands.push_back(*operand);
    }
    return first.with_operands(std::move(operands));
  }

  /// Of one element for a whole row, such as the scale of a dynamic quantisation.
  std::optional<Expr> shared_load(const Peers& peers) {
    Value* const value = products_[0]->inputs[peers[0].slot()];
    const std::optional<Indices> at = peers[0].plain_indices();
    if (!at || (peers[0].index_mask() & column_bit()) != 0) return std::nullopt;
    for (size_t k = 0; k < peers.size(); ++k) {
      if (peers[k].kind() != Expr::Kind::load || products_[k]->inputs[peers[k].slot()] != value ||
          peers[k].plain_indices() != at)
        return std::nullopt;
    }
    return load_of(value, peers[0].type(), *at);
  }

  /// Back ends keep tables of 32-bit words close at hand.
  std::optional<Expr> tabulated(const Peers& peers) {
    const DType dtype = peers[0].type();
    if (dtype != DType::f32 && dtype != DType::i64) return std::nullopt;
    Tensor table(dtype, {columns_});
    std::byte* end = table.data();
    for (size_t k = 0; k < peers.size(); ++k) {
      std::vector<Tensor> tensors;
      for (const Value* input : products_[k]->inputs) tensors.push_back(input->constant.value_or(Tensor()));
      const TensorType type = {dtype, {columns_of(*products_[k])}};
      const Expr entry = peers[k].at(Indices(products_[k]->output()->rank(), Dim::index(0, type.shape[0])));
      const Tensor part = evaluate(ops::Map{type, entry}, tensors, type);
      end = std::copy_n(part.data(), part.bytes(), end);
    }
    if (dtype == DType::i64) {
      if (!std::ranges::all_of(table.values<int64_t>(), [](int64_t x) { return std::in_range<int32_t>(x); }))
        return std::nullopt;
      table = table.converted(DType::i32);
    }
    const std::span<const uint32_t> words = table.values<uint32_t>();
    if (std::ranges::count(words, words[0]) != columns_)
      return load_of(table, dtype, {Dim::index(axis_, columns_)});
    if (peers[0].constant()) return peers[0];
    Tensor number(table.dtype(), {1});
    number.values<uint32_t>()[0] = words[0];
    return load_of(number, dtype, {0});
  }

  Expr load_of(std::variant<Value*, Tensor> input, DType dtype, const Indices& at) {
    inputs_.push_back(std::move(input));
    return Expr::load(first_slot_ + static_cast<int>(inputs_.size()) - 1, dtype, at);
  }

  std::span<Node* const> products_;
  int first_slot_;
  int axis_;
  int64_t columns_ = 0;
  Peers epilogues_;
  std::vector<ExprSet> known_;  // For each product, what the column settles at build time.
  std::vector<std::pair<Peers, Expr>> done_;
  std::vector<std::variant<Value*, Tensor>> inputs_;
};

}  // namespace

std::optional<JoinedEpilogue> join_epilogues(std::span<Node* const> products, int first_slot) {
  return EpilogueJoiner(products, first_slot).run();
}

}  // namespace camshaft::passes
