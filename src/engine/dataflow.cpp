#include "camshaft/dataflow.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/state.h"
#include "flow/variants.h"

namespace camshaft::engine {
namespace {

/// Steps and the model's inputs, and the junctions that hand data on unchanged: ports and registers.
class Network {
 public:
  using Vertex = size_t;

  Network(size_t steps, size_t inputs) : steps_(steps), origins_(steps + inputs), feeders_(origins_) {}

  [[nodiscard]] Vertex input(size_t number) const { return steps_ + number; }

  /// `owner` is whatever numbers it.
  Vertex junction(const void* owner, int64_t number,
                  plan::Buffer::Role role = plan::Buffer::Role::activation) {
    const auto [entry, is_new] = junctions_.try_emplace({owner, number, role}, feeders_.size());
    if (is_new) feeders_.emplace_back();
    return entry->second;
  }

  void link(Vertex from, Vertex to) { feeders_[to].push_back(from); }

  [[nodiscard]] Sources sources_of(Vertex reader) const {
    std::set<Vertex> reached;
    for (std::vector<Vertex> pending = feeders_[reader]; !pending.empty();) {
      const Vertex vertex = pending.back();
      pending.pop_back();
      if (reached.insert(vertex).second && vertex >= origins_)
        pending.insert(pending.end(), feeders_[vertex].begin(), feeders_[vertex].end());
    }
    Sources sources;
    for (const Vertex vertex : reached) {
      if (vertex < steps_) {
        sources.steps.push_back(vertex);
      } else if (vertex < origins_) {
        sources.inputs.push_back(vertex - steps_);
      }
    }
    return sources;
  }

 private:
  size_t steps_;
  size_t origins_;  // The steps come first, then the inputs, and from here on the junctions.
  std::vector<std::vector<Vertex>> feeders_;
  std::map<std::tuple<const void*, int64_t, plan::Buffer::Role>, Vertex> junctions_;
};

/// Goes through an engine's programs in the order of their steps.
class Surveyor {
 public:
  explicit Surveyor(const Engine::State& engine)
      : engine_(engine), summary_(engine.summary), network_(summary_.steps.size(), engine.inputs.size()) {}

  Dataflow run() && {
    if (engine_.flow) {
      add_program(*engine_.flow->program, &engine_);
    } else {
      add_graph(&engine_);
    }
    for (size_t k = 0; k < engine_.inputs.size(); ++k)
      network_.link(network_.input(k), input_of(&engine_, k));
    for (size_t k = 0; k < flow_.steps.size(); ++k) flow_.steps[k].sources = network_.sources_of(k);
    for (size_t k = 0; k < engine_.outputs.size(); ++k)
      flow_.outputs.push_back(network_.sources_of(output_of(&engine_, k)));
    for (const size_t step : network_.sources_of(host()).steps) flow_.steps[step].is_read_by_host = true;
    return std::move(flow_);
  }

 private:
  using Role = plan::Buffer::Role;
  using Vertex = Network::Vertex;

  Vertex input_of(const void* owner, size_t port) {
    return network_.junction(owner, static_cast<int64_t>(port), Role::input);
  }
  Vertex output_of(const void* owner, size_t port) {
    return network_.junction(owner, static_cast<int64_t>(port), Role::output);
  }
  Vertex host() { return network_.junction(this, 0); }

  void add_group(std::string kind, std::string detail, const std::function<void()>& add_steps) {
    const size_t first = flow_.steps.size();
    const size_t number = flow_.groups.size();
    flow_.groups.push_back({std::move(kind), std::move(detail), first});
    add_steps();
    flow_.groups[number].last_step = flow_.steps.size() - 1;
    if (flow_.steps.size() == first) flow_.groups.pop_back();
  }

  // The host program. Each of these takes the ports of `outside` for its own.

  void add_program(const flow::Program& program, const void* outside) {
    for (int k = 0; k < program.input_count; ++k)
      network_.link(input_of(outside, k), network_.junction(&program, k));
    add_block(program, program.body);
    for (size_t k = 0; k < program.results.size(); ++k)
      network_.link(network_.junction(&program, program.results[k]), output_of(outside, k));
  }

  void add_block(const flow::Program& program, const flow::Block& block) {
    for (const flow::Instruction& at : block) {
      for (size_t k = 0; k < at.inputs.size(); ++k) {
        if (at.inputs[k] != flow::no_register)
          network_.link(network_.junction(&program, at.inputs[k]), input_of(&at, k));
      }
      add_instruction(program, at);
      for (size_t k = 0; k < at.outputs.size(); ++k)
        network_.link(output_of(&at, k), network_.junction(&program, at.outputs[k]));
    }
  }

  void add_instruction(const flow::Program& program, const flow::Instruction& at) {
    if (std::holds_alternative<flow::Run>(at.action)) {
      if (!at.outputs.empty()) add_graph(&at);
    } else if (const auto* branch = std::get_if<flow::If>(&at.action)) {
      add_group("then", at.origin, [&] { add_block(program, branch->then); });
      add_group("else", at.origin, [&] { add_block(program, branch->otherwise); });
    } else if (const auto* loop = std::get_if<flow::Loop>(&at.action)) {
      add_group("loop", at.origin, [&] { add_block(program, loop->body); });
    } else if (const auto* deferred = std::get_if<flow::Defer>(&at.action)) {
      for (const auto& prepared : deferred->variants->prepared())
        add_group("variant", at.origin, [&] { add_program(*prepared.second, &at); });
      if (!deferred->variants->is_complete()) pass_through(at);
    } else if (std::holds_alternative<flow::Move>(at.action)) {
      for (size_t k = 0; k < at.inputs.size(); ++k) network_.link(input_of(&at, k), output_of(&at, k));
    } else {
      pass_through(at);
    }
  }

  /// An instruction with no outputs reads a number for the host.
  void pass_through(const flow::Instruction& at) {
    const Vertex all = at.outputs.empty() ? host() : network_.junction(&at, 0);
    for (size_t k = 0; k < at.inputs.size(); ++k) network_.link(input_of(&at, k), all);
    for (size_t k = 0; k < at.outputs.size(); ++k) network_.link(all, output_of(&at, k));
  }

  // Graphs, whole or tiled.

  void add_graph(const void* outside) {
    const tiling::Partition& partition = summary_.partitions.at(graphs_seen_++);
    if (partition.parts.empty()) add_plan(outside);
    for (const tiling::Part& part : partition.parts) {
      const auto home_of = [&](const tiling::Passage& passage) {
        return network_.junction(outside, passage.number, passage.role);
      };
      for (size_t k = 0; k < part.inputs.size(); ++k)
        network_.link(home_of(part.inputs[k]), input_of(&part, k));
      for (size_t k = 0; k < part.outputs.size(); ++k)
        network_.link(output_of(&part, k), home_of(part.outputs[k]));
      if (part.sweeps.empty()) {
        add_plan(&part);
      } else {
        const TiledRegion& region = summary_.memory.tiling.at(regions_seen_++);
        add_group("tiles", fmt::format("{} times {}", region.tiles, region.split), [&] { add_plan(&part); });
      }
    }
  }

  void add_plan(const void* outside) {
    const Wiring& wiring = summary_.wirings.at(plans_seen_++);
    if (wiring.steps.empty()) return;
    const size_t first = flow_.steps.size();
    flow_.steps.resize(first + wiring.steps.size());
    link_steps(wiring, first, outside);
    add_allocations(wiring, first);
  }

  void link_steps(const Wiring& wiring, size_t first, const void* outside) {
    std::vector<std::vector<size_t>> writers(wiring.buffers.size());
    for (size_t k = 0; k < wiring.steps.size(); ++k) {
      const auto& [reads, write] = wiring.steps[k];
      for (const Coverage& read : reads) {
        const Wiring::Buffer& buffer = wiring.buffers[read.buffer];
        if (buffer.role == Role::input) network_.link(input_of(outside, buffer.port), first + k);
        for (const size_t writer : writers[read.buffer]) {
          if (wiring.steps[writer].write.may_overlap(read)) network_.link(first + writer, first + k);
        }
      }
      // A step writes over its input only once the whole buffer is spent.
      if (std::ranges::find(reads, write) != reads.end()) writers[write.buffer].clear();
      writers[write.buffer].push_back(k);
      const Wiring::Buffer& target = wiring.buffers[write.buffer];
      if (target.role == Role::output) network_.link(first + k, output_of(outside, target.port));
      if (target.role == Role::readings) network_.link(first + k, host());
    }
  }

  void add_allocations(const Wiring& wiring, size_t first) {
    std::vector<std::optional<size_t>> numbers;
    std::vector<size_t> alive(wiring.steps.size() + 1);  // First as changes, which may wrap around.
    for (const Wiring::Buffer& buffer : wiring.buffers) {
      numbers.push_back(buffer.bytes > 0 ? std::optional(flow_.allocations.size()) : std::nullopt);
      if (buffer.bytes == 0) continue;
      flow_.allocations.push_back({buffer.bytes, first + buffer.first_step, first + buffer.last_step});
      alive[buffer.first_step] += buffer.bytes;
      alive[buffer.last_step + 1] -= buffer.bytes;
    }
    std::partial_sum(alive.begin(), alive.end(), alive.begin());
    const size_t held = wiring.peak_bytes - std::ranges::max(alive);
    if (held > 0) flow_.allocations.push_back({held, first, flow_.steps.size() - 1});
    for (size_t k = 0; k < wiring.steps.size(); ++k) {
      flow_.steps[first + k].live_bytes = alive[k] + held;
      flow_.steps[first + k].allocation = numbers[wiring.steps[k].write.buffer];
    }
  }

  const Engine::State& engine_;
  const Summary& summary_;
  Network network_;
  Dataflow flow_;
  size_t graphs_seen_ = 0;
  size_t plans_seen_ = 0;
  size_t regions_seen_ = 0;
};

}  // namespace
}  // namespace camshaft::engine

std::optional<camshaft::Dataflow> camshaft::dataflow_of(const Engine& engine) {
  const engine::Summary& summary = engine.state().summary;
  if (summary.wirings.empty() && !summary.partitions.empty()) return std::nullopt;
  return engine::Surveyor(engine.state()).run();
}
