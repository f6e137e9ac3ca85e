#include <algorithm>
#include <set>

#include "ir/origins.h"
#include "ir/queries.h"
#include "ops/builder.h"
#include "ops/conv.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "passes/fusion.h"
#include "passes/rules.h"
#include "passes/stencil_links.h"

namespace camshaft::passes {
namespace {

using ops::Stencil;

/// More would take long to compile.
constexpr size_t most_stencil_filters = 16;

/// Other windows take their channels last, which pays where there are many, or where they lie so already.
bool gains_as_stencil(const Node& conv, bool follows_window) {
  constexpr int64_t least_pixels = 1024;
  constexpr int64_t picture_channels = 4;
  constexpr int64_t few_channels = 16;
  constexpr int64_t many_taps = 25;
  const Shape& shape = conv.output()->shape();
  const int64_t channels = shape[1].value();
  const int64_t taps = product(ops::taps_of(conv.op.as<ops::Conv>()->window)).value();
  if (taps == 1 || proven_less(shape[2] * shape[3], least_pixels) || shape[2] == 1 || shape[3] == 1)
    return false;
  return follows_window ? channels <= picture_channels : channels <= few_channels || taps >= many_taps;
}

struct LinkChain {
  std::vector<const StencilLink*> links;
  bool reduces = false;  // Whether nothing comes out of it but totals.

  [[nodiscard]] Value* source() const { return links.front()->conv().inputs[0]; }
  [[nodiscard]] const Shape& shape() const { return links.back()->conv().output()->shape(); }

  /// What link `k` passes on.
  [[nodiscard]] Value* step(size_t k) const {
    if (k + 1 < links.size()) return links[k + 1]->conv().inputs[0];
    return reduces ? links[k]->conv().output() : links[k]->exit();
  }
  [[nodiscard]] Stencil::Chain filters() const {
    Stencil::Chain chain;
    for (size_t k = 0; k < links.size(); ++k) chain.push_back(links[k]->filter(*step(k), reduces));
    return chain;
  }
};

/// The chains of one Stencil.
using LinkGroup = std::vector<LinkChain>;

Stencil stencil_of(const LinkGroup& group, std::vector<Expr> planes = {}) {
  std::vector<Stencil::Chain> chains(group.size());
  std::ranges::transform(group, chains.begin(), &LinkChain::filters);
  return Stencil::of(std::move(chains), std::move(planes));
}

bool fits_one_stencil(const LinkGroup& group) {
  size_t filters = 0;
  for (const LinkChain& chain : group) filters += chain.links.size();
  return filters <= most_stencil_filters && stencil_of(group).is_within_limits();
}

/// By the id of the convolution's output.
using Links = std::map<int, StencilLink>;

Links find_links(Graph& graph) {
  Links links;
  std::vector<bool> follows_window(graph.value_count());
  for (Node& node : graph.nodes()) {
    const int id = node.output()->id;
    const bool follows =
        std::ranges::any_of(node.inputs, [&](const Value* input) { return follows_window[input->id]; });
    if (is_stencil_filter(node) && gains_as_stencil(node, follows)) {
      StencilLink link(node);
      if (fits_one_stencil({{{&link}}})) links.emplace(id, std::move(link));
    }
    follows_window[id] = !links.contains(id) && (follows || node.op.is<ops::Conv, ops::Pool>());
  }
  return links;
}

LinkChain longest_chain(const StencilLink& head, const Links& links) {
  LinkChain chain = {{&head}};
  while (chain.links.back()->readers().size() == 1) {
    const Node* reader = chain.links.back()->readers().front();
    if (reader == nullptr || !links.contains(reader->output()->id)) break;
    LinkChain longer = chain;
    longer.links.push_back(&links.at(reader->output()->id));
    if (!fits_one_stencil({longer})) break;
    chain = std::move(longer);
  }
  const auto has_totals = [](const StencilLink* link) { return !link->reducers().empty(); };
  chain.reduces =
      chain.links.back()->readers().empty() && std::ranges::all_of(chain.links, [&](const StencilLink* link) {
        return !has_totals(link) || link->conv().output()->shape() == chain.shape();
      });
  // A Stencil gives totals or channels, never both, so a Reduce that is left out needs its input stored.
  if (const auto first = std::ranges::find_if(chain.links, has_totals);
      !chain.reduces && first != chain.links.end())
    chain.links.erase(std::next(first), chain.links.end());
  return chain;
}

/// A group's first link comes before its others in the graph.
std::vector<LinkGroup> find_groups(const Graph& graph, const Links& links) {
  std::vector<LinkGroup> groups;
  std::set<const StencilLink*> taken;
  for (const Node& node : graph.nodes()) {
    const auto head = links.find(node.output()->id);
    if (head == links.end() || taken.contains(&head->second)) continue;
    const LinkChain chain = longest_chain(head->second, links);
    taken.insert(chain.links.begin(), chain.links.end());
    const auto has_room = [&](LinkGroup group) {
      const LinkChain first = group.front();
      group.push_back(chain);
      return chain.reduces && first.reduces && first.source() == chain.source() &&
             first.shape() == chain.shape() && fits_one_stencil(group);
    };
    const auto group = std::ranges::find_if(groups, has_room);
    (group != groups.end() ? *group : groups.emplace_back()).push_back(chain);
  }
  return groups;
}

Tensor table_of(const LinkGroup& group) {
  const Stencil stencil = stencil_of(group);
  const std::vector<std::vector<Stencil::Stage>> stages = stencil.stages();
  const int64_t channels = group.front().shape()[1].value();
  const int64_t columns = stencil.columns();
  Tensor table(DType::f32, {channels, columns});
  for (size_t chain = 0; chain < group.size(); ++chain) {
    for (size_t k = 0; k < stages[chain].size(); ++k) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        group[chain].links[k]->fill(
            channel, table.values<float>().subspan(channel * columns + stages[chain][k].column));
      }
    }
  }
  return table;
}

/// Whether an i64 is surely a whole number that f32 holds exactly, given the operands that are.
bool is_small_integer(const Expr& expr, const ExprSet& small) {
  constexpr double exact_below = 1 << 24;
  if (const std::optional<double> number = number_of(expr)) return std::abs(*number) < exact_below;
  const std::span<const Expr> operands = expr.operands();
  if (expr.is_call(Fn::select)) return small.contains(operands[1]) && small.contains(operands[2]);
  if (expr.kind() != Expr::Kind::cast) return false;
  const bool keeps_value = expr.target() == DType::i32 || expr.target() == DType::i64;
  return size_of(expr.target()) <= 2 || (keeps_value && small.contains(operands[0]));
}

/// Whether every value that `expr` can have survives a trip through an f32 plane.
bool fits_a_plane(const Expr& expr) {
  ExprSet small;
  for (const Expr& part : post_order(expr)) {
    if (part.type() == DType::boolean || (part.type() == DType::i64 && is_small_integer(part, small)))
      small.insert(part);
  }
  return expr.type() == DType::f32 || small.contains(expr);
}

/// The nodes after a group's filters that its planes stand for.
class PixelWork {
 public:
  explicit PixelWork(const LinkGroup& group) {
    int totals = 0;
    for (const LinkChain& chain : group) {
      for (const StencilLink* link : chain.links) {
        for (Node* reducer : link->reducers()) {
          const Nest& nest = reducer->op.as<ops::Reduce>()->loops;
          take(*reducer, ops::with_results(nest.body, [&](int k) { return Expr::result(totals + k); }));
          totals += static_cast<int>(nest.statistics.size());
        }
      }
    }
  }

  /// With whatever follows from the reductions pixel by pixel, unless that would leave more planes to store.
  [[nodiscard]] PixelWork extended() const {
    PixelWork more = *this;
    for (size_t k = 0; k < more.nodes_.size(); ++k) {
      for (Node* user : more.nodes_[k]->output()->users) {
        if (more.formulas_.contains(user->output()->id)) continue;
        const std::optional<Expr> formula = elementwise_formula(*user, more.formulas_);
        if (!formula) continue;
        const Expr stored = as_stored(*formula, user->output()->dtype());
        if (fits_a_plane(stored)) more.take(*user, stored);
      }
    }
    return more.results().size() <= results().size() ? more : *this;
  }

  /// The values that something else reads.
  [[nodiscard]] std::vector<Value*> results() const {
    std::vector<Value*> values;
    for (const Node* node : nodes_) {
      if (is_read_beyond(*node->output(), formulas_)) values.push_back(node->output());
    }
    return values;
  }
  [[nodiscard]] Expr plane_of(const Value& value) const { return formulas_.at(value.id).cast_to(DType::f32); }
  [[nodiscard]] const std::vector<Node*>& nodes() const { return nodes_; }

 private:
  void take(Node& node, const Expr& formula) {
    nodes_.push_back(&node);
    formulas_.emplace(node.output()->id, formula);
  }

  std::vector<Node*> nodes_;
  Formulas formulas_;
};

Value* add_stencil(Graph& graph, const LinkGroup& group, std::vector<Expr> planes) {
  std::vector<std::string> origins;
  for (const LinkChain& chain : group) {
    for (const StencilLink* link : chain.links) {
      const bool is_bare =
          !chain.reduces && link == chain.links.back() && link->exit() == link->conv().output();
      for (const Node* node : link->nodes().first(is_bare ? 1 : link->nodes().size()))
        add_origins(origins, node->origins);
    }
  }
  return graph.add(stencil_of(group, std::move(planes)),
                   {group.front().source(), graph.add_constant(table_of(group))}, std::move(origins),
                   &group.front().links.front()->conv());
}

void replace_with_planes(Graph& graph, const LinkGroup& group) {
  const PixelWork work = PixelWork(group).extended();
  const std::vector<Value*> results = work.results();
  std::vector<Expr> formulas;
  formulas.reserve(results.size());
  for (const Value* result : results) formulas.push_back(work.plane_of(*result));
  Value* const planes = add_stencil(graph, group, std::move(formulas));
  for (const Node* node : work.nodes()) add_origins(planes->producer->origins, node->origins);

  for (int64_t plane = 0; Value * result : results) {
    ops::Builder builder(graph, result->producer->origins, &group.front().links.front()->conv());
    Value* const own = builder.reshape(builder.slice(planes, 1, plane++, 1), result->shape());
    graph.replace_uses(result, builder.cast(own, result->dtype()));
  }
}

}  // namespace

void fuse_stencils(Graph& graph) {
  const Links links = find_links(graph);
  for (const LinkGroup& group : find_groups(graph, links)) {
    const LinkChain& first = group.front();
    if (first.reduces) {
      replace_with_planes(graph, group);
    } else {
      Value* const result = first.step(first.links.size() - 1);
      graph.replace_uses(result, add_stencil(graph, group, {}));
    }
  }
  graph.sweep();
}

}  // namespace camshaft::passes
