#include "plan/footprint.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "plan/stages.h"

namespace camshaft::plan {
namespace {

/// What is to be measured has only been guessed, and a formula in the guess may be negative.
size_t bytes_at(const Buffer& buffer, const Sizes& sizes) {
  return static_cast<size_t>(std::max<int64_t>(buffer.bytes.evaluate(sizes), 0));
}

Peak peak_of(const Program& program, const Sizes& sizes) {
  if (program.steps.empty()) return {};
  const std::vector<size_t> alive = bytes_alive(program.buffers, sizes);
  const auto step = static_cast<int>(std::ranges::max_element(alive) - alive.begin());
  return {alive[step], step, label_of(program.steps[step])};
}

/// All but what the steps demand.
Footprint tensors_of(const Program& program, const MemoryRules& rules, const Sizes& sizes) {
  // A large allocation may waste most of a page, and small ones share theirs.
  const auto waste = [&](size_t bytes) { return std::min(bytes, rules.page - 1); };
  Footprint footprint = {.activations = activation_bytes(program, sizes), .peak = peak_of(program, sizes)};
  footprint.overhead = waste(footprint.activations) * std::min<size_t>(program.stage_ends.size(), 4);
  for (const Buffer& buffer : program.buffers) {
    if (buffer.role == Buffer::Role::activation) continue;
    const size_t bytes = bytes_at(buffer, sizes);
    if (buffer.role == Buffer::Role::readings) {
      footprint.overhead += waste(bytes);
      footprint.activations += bytes;
    } else if (rules.is_gpu) {
      footprint.overhead += waste(bytes);
      footprint.staging += std::max<size_t>(bytes, 1);
    }
  }
  return footprint;
}

/// Where a problem's constants lie.
std::vector<const std::byte*> addresses_of_constants(const Problem& problem) {
  std::vector<const std::byte*> addresses;
  for (const Operand& input : problem.inputs) {
    if (input.constant) addresses.push_back(input.constant->data());
  }
  return addresses;
}

}  // namespace

Footprint& Footprint::operator+=(const Footprint& other) {
  weights += other.weights;
  activations += other.activations;
  workspace += other.workspace;
  staging += other.staging;
  overhead += other.overhead;
  if (other.peak.bytes > peak.bytes || peak.step < 0) peak = other.peak;
  return *this;
}

Footprint rough_footprint_of(const Program& program, const Backend& backend) {
  const MemoryRules rules = backend.memory();
  const Sizes sizes = program.budget_sizes();
  Footprint footprint = tensors_of(program, rules, sizes);
  for (const Step& step : program.steps)
    footprint.weights += backend.Backend::demand_of(step.problem, sizes).weights;
  footprint.overhead += program.steps.size() * rules.kernel_bytes;
  return footprint;
}

Footprint footprint_of(const Program& program, const Backend& backend) {
  struct Known {
    Demand demand;
    std::set<std::vector<const std::byte*>> weights;
  };
  const MemoryRules rules = backend.memory();
  const Sizes sizes = program.budget_sizes();
  Footprint footprint = tensors_of(program, rules, sizes);
  Outline with_scratch = program;
  std::unordered_map<std::string, Known> problems;
  for (int number = 0; number < std::ssize(program.steps); ++number) {
    const Problem& problem = program.steps[number].problem;
    const auto [entry, is_new] = problems.try_emplace(problem.str());
    auto& [demand, weights] = entry->second;
    if (is_new) demand = backend.demand_of(problem, sizes);
    // A GPU keeps equal weights once.
    if (!rules.is_gpu || weights.insert(addresses_of_constants(problem)).second)
      footprint.weights += demand.weights;
    for (const size_t bytes : demand.scratch) {
      if (rules.is_gpu) {
        add_scratch(with_scratch, number, static_cast<int64_t>(bytes));
      } else {
        footprint.workspace = std::max(footprint.workspace, bytes);
      }
    }
  }
  footprint.workspace += placed_scratch_bytes(program, with_scratch);
  footprint.overhead += problems.size() * rules.kernel_bytes;
  // The host keeps a GPU's weights too, to save them and to load them into other CUDA contexts.
  if (rules.is_gpu && rules.is_shared) footprint.overhead += footprint.weights;
  return footprint;
}

std::vector<LiveTensor> tensors_alive_at(const Program& program, int step) {
  const Sizes sizes = program.budget_sizes();
  std::vector<LiveTensor> tensors;
  std::set<int> seen;
  for (int number = step; number >= 0; --number) {
    const Step& writer = program.steps[number];
    const Buffer& buffer = program.buffers[writer.output.buffer];
    if (buffer.role != Buffer::Role::activation || buffer.last_step < step) continue;
    if (!seen.insert(writer.output.buffer).second) continue;
    tensors.push_back({writer.origins.empty() ? "" : writer.origins.back(), writer.problem.output.type.str(),
                       bytes_at(buffer, sizes)});
  }
  std::ranges::stable_sort(tensors, std::greater(), &LiveTensor::bytes);
  return tensors;
}

std::string label_of(const Step& step) {
  const std::string work = fmt::format("{} to {}", step.problem.op.name(), step.problem.output.type);
  return step.origins.empty() ? work : fmt::format("node {} ({})", in_quotes(step.origins[0]), work);
}

int add_scratch(Outline& outline, int step, const Dim& bytes) {
  outline.buffers.push_back(
      {.bytes = bytes, .first_step = step, .last_step = step, .stage = stage_of_step(outline, step)});
  return static_cast<int>(outline.buffers.size()) - 1;
}

size_t placed_scratch_bytes(const Program& program, const Outline& with_scratch) {
  const bool has_branches = !std::ranges::all_of(with_scratch.waits, &Waits::empty);
  if (with_scratch.buffers.size() == program.buffers.size() && !has_branches) return 0;
  const Sizes sizes = program.budget_sizes();
  const size_t arena = activation_bytes(program, sizes);
  return std::max(activation_bytes(with_scratch, sizes), arena) - arena;
}

}  // namespace camshaft::plan
