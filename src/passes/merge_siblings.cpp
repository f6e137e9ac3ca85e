// Siblings are products of one left factor with constant weights, as a transformer's queries, keys and values
// are, or the first convolutions of a detector's heads. This runs once every precision is settled and every
// scale is in an epilogue, so it changes no result.
#include <algorithm>
#include <map>

#include "ir/origins.h"
#include "ops/attention.h"
#include "ops/map.h"
#include "ops/strided.h"
#include "ops/views.h"
#include "passes/fusion.h"
#include "passes/join_epilogues.h"
#include "passes/products.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

using Siblings = std::vector<Node*>;

/// All their results are alive for as long as any is.
constexpr size_t most_siblings = 8;

const ops::Product& sibling_product(const Node& node) { return *ops::product_of(node.op); }

bool is_dense_conv(const Node* node) {
  const auto* conv = node->op.as<ops::Conv>();
  return conv != nullptr && conv->groups == 1;
}

/// The axis that tensor cores need to be contiguous in one of a step's own inputs.
std::optional<int> contiguous_axis(const Node& reader, int slot) {
  const auto* matmul = reader.op.as<ops::MatMul>();
  if (matmul != nullptr && matmul->product.operands == DType::f32 && !matmul->product.may_use_tf32)
    return std::nullopt;
  const int rank = reader.inputs[slot]->rank();
  return slot == 1 ? rank - 2 : rank - 1;
}

/// Whether no reader of `value` needs a copy if each element lies at `address`, which is in its counters.
bool is_read_as_it_lies(const Value& value, const Dim& address, int reach) {
  if (value.output_uses > 0 || reach < 0) return false;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (!address.step_along(axis)) return false;
  }
  return std::ranges::all_of(value.users, [&](const Node* user) {
    if (ops::is_view(user->op)) {
      const Dim viewed = recombine(address.at(user->nest().body.plain_indices().value()));
      return is_read_as_it_lies(*user->output(), viewed, reach - 1);
    }
    const bool multiplies = user->op.is<ops::MatMul, ops::Attention>();
    for (int slot = 0; slot < own_inputs(user->op); ++slot) {
      if (user->inputs[slot] != &value) continue;
      if (!multiplies) return false;
      const std::optional<int> axis = contiguous_axis(*user, slot);
      if (axis && address.step_along(*axis) != Dim(1)) return false;
    }
    return multiplies || is_anchor(user->op) || user->op.is<ops::Map>();
  });
}

/// Whether it is a product with constant weights whose result could be some columns of a wider one.
bool may_be_sibling(const Node& node) {
  constexpr int64_t vector_bytes = 16;
  constexpr int most_views = 5;
  const bool convolves = is_dense_conv(&node);
  if (!convolves && !node.op.is<ops::MatMul>()) return false;
  const Value& weights = *node.inputs[1];
  const Value& result = *node.output();
  if (node.inputs[0]->constant || node.inputs[0]->users.size() == 1) return false;
  if (!weights.constant || weights.constant->size() == 0 || (!convolves && weights.rank() != 2)) return false;
  if (sibling_product(node).has_bias && !node.inputs[2]->constant) return false;
  const int64_t columns = columns_of(node);
  if (columns * static_cast<int64_t>(size_of(result.dtype())) % vector_bytes != 0) return false;
  if (convolves) {
    // Another convolution reads some of each pixel's channels as readily as all.
    return result.output_uses == 0 && std::ranges::all_of(result.users, [&](const Node* user) {
             return is_dense_conv(user) && user->inputs[1] != &result;
           });
  }
  // Any gap between the rows shows which views could no longer be strides.
  Shape wider = result.shape();
  wider.back() = 2 * columns;
  return is_read_as_it_lies(result, offset_of(counters(result.shape()), dense_strides(wider)), most_views);
}

/// `parts`, lists or matrices, side by side. An empty one stands for as many zeros as `columns` says.
Tensor side_by_side(std::span<const Tensor> parts, std::span<const int64_t> columns, int64_t rows,
                    DType dtype) {
  int64_t width = 0;
  for (const int64_t count : columns) width += count;
  Tensor whole(dtype, {rows, width});
  int64_t start = 0;
  for (size_t k = 0; k < parts.size(); start += columns[k++]) {
    if (parts[k].size() == 0) continue;
    ops::copy_strided(dtype, std::array{rows, columns[k]}, parts[k].converted(dtype).data(),
                      {{columns[k], 1}}, whole.data(), {{width, 1}, start});
  }
  return whole;
}

/// The weights of convolutions, each one's filters after the last one's.
Tensor stacked_filters(std::span<const Tensor> parts, DType dtype) {
  std::vector<int64_t> sizes;
  std::vector<int64_t> shape = parts[0].shape();
  shape[0] = 0;
  for (const Tensor& part : parts) {
    sizes.push_back(part.size());
    shape[0] += part.shape()[0];
  }
  return side_by_side(parts, sizes, 1, dtype).reshaped(shape);
}

bool share_window(const Node& a, const Node& b) {
  const auto* first = a.op.as<ops::Conv>();
  const auto* second = b.op.as<ops::Conv>();
  return first != nullptr && second != nullptr ? first->window == second->window : first == second;
}

class SiblingMerger {
 public:
  SiblingMerger(Graph& graph, const Scheme& scheme)
      : graph_(graph), scheme_(scheme), spare_bytes_(scheme.most_merged_bytes) {}

  void run() && {
    std::map<int, std::vector<Siblings>> families;  // By the left factor's id.
    for (Node& node : graph_.nodes()) {
      if (may_be_sibling(node)) adopt(families[node.inputs[0]->id], node);
    }
    for (const auto& [id, groups] : families) {
      for (const Siblings& siblings : groups) {
        if (siblings.size() > 1) merge(siblings);
      }
    }
  }

 private:
  /// Weights are kept as they will be multiplied, which mostly halves the copy.
  static DType weight_type(const Node& node) {
    const DType operands = sibling_product(node).operands;
    return is_float(operands) ? operands : node.inputs[1]->dtype();
  }

  /// That of the sums, which for bytes a kernel keeps in 32 bits.
  static DType bias_type(const Node& node) {
    const DType operands = sibling_product(node).operands;
    return is_float(operands) ? arithmetic_type(operands) : DType::i32;
  }

  /// One step has one precision, and one note to explain it.
  [[nodiscard]] bool work_alike(const Node& a, const Node& b) const {
    const ops::Product& first = sibling_product(a);
    const ops::Product& second = sibling_product(b);
    return share_window(a, b) && first.operands == second.operands &&
           first.may_use_tf32 == second.may_use_tf32 && weight_type(a) == weight_type(b) &&
           a.output()->dtype() == b.output()->dtype() && a.note == b.note &&
           scheme_.override_of(a) == scheme_.override_of(b);
  }

  void adopt(std::vector<Siblings>& groups, Node& node) const {
    constexpr size_t most_tried = 4;
    const bool has_wide_bias = sibling_product(node).has_bias && bias_type(node) == DType::i32 &&
                               node.inputs[2]->dtype() != DType::i32;
    if (has_wide_bias) return;
    for (Siblings& siblings : std::span(groups).last(std::min(groups.size(), most_tried))) {
      if (siblings.size() == most_siblings || !work_alike(*siblings[0], node)) continue;
      siblings.push_back(&node);
      // The views that follow are credited to the step as well.
      size_t origins = 0;
      for (const Node* sibling : siblings) origins += sibling->origins.size();
      if (origins <= most_origins / 2 && join_epilogues(siblings, 0)) return;
      siblings.pop_back();
    }
    groups.push_back({&node});
  }

  /// Null if they are more than may still be copied. Layers that shared their weights go on sharing them.
  Value* merged_weights(const Siblings& siblings, std::span<const int64_t> columns) {
    const DType dtype = weight_type(*siblings[0]);
    std::vector<int> ids;
    std::vector<Tensor> parts;
    size_t bytes = 0;
    for (const Node* sibling : siblings) {
      ids.push_back(sibling->inputs[1]->id);
      bytes += static_cast<size_t>(parts.emplace_back(sibling->inputs[1]->constant.value()).size()) *
               size_of(dtype);
    }
    Value*& merged = weights_[{dtype, ids}];
    if (merged == nullptr && bytes <= spare_bytes_) {
      spare_bytes_ -= bytes;
      merged = graph_.add_constant(siblings[0]->op.is<ops::Conv>()
                                       ? stacked_filters(parts, dtype)
                                       : side_by_side(parts, columns, parts[0].shape()[0], dtype));
    }
    return merged;
  }

  void merge(const Siblings& siblings) {
    Node& first = *siblings[0];
    ops::Product product = sibling_product(first);
    std::vector<int64_t> columns;
    std::vector<Tensor> biases;
    std::vector<std::string> origins;
    for (const Node* sibling : siblings) {
      const bool has_bias = sibling_product(*sibling).has_bias;
      columns.push_back(columns_of(*sibling));
      biases.push_back(has_bias ? sibling->inputs[2]->constant.value() : Tensor());
      product.has_bias = product.has_bias || has_bias;
      add_origins(origins, sibling->origins);
    }
    std::vector<Value*> inputs = {first.inputs[0], merged_weights(siblings, columns)};
    if (inputs[1] == nullptr) return;
    if (product.has_bias) {
      const Tensor bias = side_by_side(biases, columns, 1, bias_type(first));
      inputs.push_back(graph_.add_constant(bias.reshaped({bias.size()})));
    }
    const JoinedEpilogue epilogue = join_epilogues(siblings, product.own_inputs()).value();
    product.epilogue = epilogue.body;
    for (const auto& input : epilogue.inputs) {
      const auto* table = std::get_if<Tensor>(&input);
      inputs.push_back(table != nullptr ? graph_.add_constant(*table) : std::get<Value*>(input));
    }

    Value* const whole =
        graph_.add(with_product(first.op, product), std::move(inputs), std::move(origins), &first);
    whole->type.dtype = first.output()->dtype();
    whole->producer->note = first.note;
    const int axis = column_axis(first);
    int64_t start = 0;
    for (size_t k = 0; k < siblings.size(); start += columns[k++]) {
      Node& sibling = *siblings[k];
      const ops::Slice part = ops::Slice::along(whole->shape(), axis, start, columns[k]);
      graph_.replace_uses(sibling.output(), graph_.add(part, {whole}, sibling.origins, &sibling));
      graph_.erase(sibling);
    }
  }

  Graph& graph_;
  const Scheme& scheme_;
  size_t spare_bytes_;
  std::map<std::pair<DType, std::vector<int>>, Value*> weights_;  // By their type and their parts' ids.
};

}  // namespace

void merge_siblings(Graph& graph, const Scheme& scheme) {
  if (!graph.fuses_sparingly) SiblingMerger(graph, scheme).run();
}

}  // namespace camshaft::passes
