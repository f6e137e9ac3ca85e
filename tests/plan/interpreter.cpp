#include "interpreter.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ops/map.h"
#include "ops/pool.h"
#include "ops/product_of.h"
#include "plan/placement.h"

namespace camshaft::testing {
namespace {

using plan::Buffer;
using plan::LayoutNeed;
using Strength = LayoutNeed::Strength;

std::vector<int> order_for(const Node& node) {
  const int rank = node.output()->rank();
  return node.op.is<ops::MatMul>() ? identity_permutation(rank) : plan::channels_last(rank);
}

bool has_needs(const Node& node) { return node.op.is<ops::Conv, ops::MatMul, ops::Pool>(); }

/// The arena, with the inputs and the outputs after it.
class Memory {
 public:
  Memory(const plan::Program& program, Sizes sizes) : buffers_(program.buffers), sizes_(std::move(sizes)) {
    const plan::Placement placement = plan::place(buffers_, sizes_);
    starts_ = placement.offsets;
    size_t end = placement.bytes;
    for (size_t k = 0; k < buffers_.size(); ++k) {
      if (buffers_[k].role == Buffer::Role::activation) continue;
      starts_[k] = end;
      end += round_up(buffers_[k].bytes, plan::buffer_alignment).evaluate(sizes_);
    }
    bytes_.resize(end);
    owners_.resize(end, -1);
  }

  /// The address of each element, in row-major order.
  [[nodiscard]] std::vector<size_t> addresses(const plan::Operand& operand, const plan::Place& place) const {
    const std::vector<int64_t> shape = evaluate(operand.shape(), sizes_);
    const std::vector<int64_t> strides = evaluate(operand.strides, sizes_);
    if (std::ranges::count(shape, 0) > 0) return {};
    const auto width = static_cast<int64_t>(size_of(operand.dtype()));
    const int64_t first = place.offset.evaluate(sizes_);
    const int64_t capacity = buffers_.at(place.buffer).bytes.evaluate(sizes_);
    ensure(first % operand.alignment == 0, "{} starts at byte {}", operand, first);

    std::vector<size_t> all;
    std::vector<int64_t> at(shape.size());
    do {
      const int64_t offset =
          first + width * std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0});
      ensure(offset >= 0 && offset + width <= capacity, "{} reaches byte {} of {}", operand, offset,
             capacity);
      all.push_back(starts_[place.buffer] + offset);
    } while (next_position(at, shape));
    return all;
  }

  [[nodiscard]] Tensor read(const plan::Operand& operand, const plan::Place& place) const {
    Tensor tensor(operand.dtype(), evaluate(operand.shape(), sizes_));
    const size_t width = size_of(operand.dtype());
    for (size_t k = 0; const size_t address : addresses(operand, place)) {
      ensure(owners_[address] == place.buffer,
             "{} holds an element that was not written, or was written over", operand);
      std::memcpy(tensor.data() + width * k++, &bytes_[address], width);
    }
    return tensor;
  }

  /// What the buffer holds can no longer be read, and may be written again.
  void forget(int buffer) { std::ranges::replace(owners_, buffer, -1); }

  void write(const plan::Operand& operand, const plan::Place& place, const Tensor& tensor) {
    const size_t width = size_of(operand.dtype());
    for (size_t k = 0; const size_t address : addresses(operand, place)) {
      ensure(owners_[address] != place.buffer, "an element of {} is written twice", operand);
      std::memcpy(&bytes_[address], tensor.data() + width * k++, width);
      std::fill_n(&owners_[address], width, place.buffer);
    }
  }

 private:
  std::vector<Buffer> buffers_;
  Sizes sizes_;
  std::vector<size_t> starts_;
  std::vector<std::byte> bytes_;
  std::vector<int> owners_;  // For each byte, the buffer that last wrote it.
};

void run_step(const plan::Step& step, Memory& memory, const Sizes& sizes) {
  const plan::Problem& problem = step.problem;
  const auto read_inputs = [&] {
    std::vector<Tensor> tensors;
    for (size_t k = 0; const plan::Operand& input : problem.inputs) {
      const plan::Place& place = step.inputs.at(k++);
      ensure(input.constant.has_value() == (place.buffer < 0), "exactly the constants lack a buffer");
      tensors.push_back(input.constant ? *input.constant : memory.read(input, place));
    }
    return tensors;
  };
  const Tensor result = evaluate(problem.op, read_inputs(), problem.output.type, sizes);
  const bool is_in_place =
      problem.op.is<ops::Map>() && std::ranges::any_of(step.inputs, [&](const auto& input) {
        return input.buffer == step.output.buffer && input.offset == step.output.offset;
      });
  if (is_in_place) memory.forget(step.output.buffer);
  memory.write(problem.output, step.output, result);
  read_inputs();  // Fails if the output overlapped one of them.
}

void check_need(const plan::Operand& operand, const std::optional<LayoutNeed>& need) {
  if (!need) return;
  const bool holds = need->strength == Strength::preferred ||
                     (need->strength == Strength::dense ? operand.is_dense_in(need->order)
                                                        : operand.has_aligned_runs(need->order.back()));
  ensure(holds && need->dtype.value_or(operand.dtype()) == operand.dtype(), "{} is not as its step needs",
         operand);
}

}  // namespace

std::optional<LayoutNeed> AlignedRules::input_need(const Node& node, int input) const {
  const bool is_stem = node.op.is<ops::Conv>() && proven_at_most(node.inputs[0]->shape()[1], 4);
  if (!has_needs(node) || is_stem || input > (node.op.is<ops::MatMul>() ? 1 : 0)) return std::nullopt;
  LayoutNeed need = {order_for(node), Strength::aligned};
  if (const ops::Product* product = ops::product_of(node.op)) need.dtype = product->operands;
  if (input == 1) {
    need.order = identity_permutation(node.inputs[1]->rank());
    std::iter_swap(need.order.end() - 1, need.order.end() - 2);
  }
  return need;
}

std::optional<LayoutNeed> AlignedRules::output_need(const Node& node) const {
  return has_needs(node) ? std::optional(LayoutNeed{order_for(node)}) : std::nullopt;
}

std::optional<LayoutNeed> DenseRules::input_need(const Node& node, int input) const {
  return input == 0 ? output_need(node) : std::nullopt;
}

std::optional<LayoutNeed> DenseRules::output_need(const Node& node) const {
  return has_needs(node) ? std::optional(LayoutNeed{order_for(node), Strength::dense}) : std::nullopt;
}

std::vector<Tensor> interpret(const plan::Program& program, const std::vector<Tensor>& inputs) {
  std::vector<GivenType> given;
  given.reserve(inputs.size());
  for (const Tensor& input : inputs) given.push_back({input.dtype(), input.shape()});
  const Sizes sizes = program.signature.bind(given);
  Memory memory(program, sizes);

  for (int k = 0; k < std::ssize(program.buffers); ++k) {
    const Buffer& buffer = program.buffers[k];
    if (buffer.role == Buffer::Role::input)
      memory.write(plan::Operand::dense(type_of(inputs[buffer.port])), {k, 0}, inputs[buffer.port]);
  }
  for (const plan::Step& step : program.steps) run_step(step, memory, sizes);

  std::vector<Tensor> outputs(program.signature.outputs.size());
  for (int k = 0; k < std::ssize(program.buffers); ++k) {
    const Buffer& buffer = program.buffers[k];
    if (buffer.role == Buffer::Role::output)
      outputs[buffer.port] =
          memory.read(plan::Operand::dense(program.signature.outputs[buffer.port].type), {k, 0});
  }
  return outputs;
}

plan::Program in_reckless_order(plan::Program program) {
  const plan::Waits& waits = program.waits.at(0);
  std::vector<bool> done(waits.size());
  std::vector<int> order;
  while (order.size() < waits.size()) {
    int step = static_cast<int>(waits.size()) - 1;
    while (done[step] || !std::ranges::all_of(waits[step], [&](int earlier) { return done[earlier]; }))
      --step;
    done[order.emplace_back(step)] = true;
  }
  if (!waits.empty()) program.steps = permuted(program.steps, order);
  return program;
}

void check_needs(const plan::Program& program, const plan::LayoutRules& rules) {
  for (const plan::Step& step : program.steps) {
    const plan::Problem& problem = step.problem;
    Graph alone;
    std::vector<Value*> inputs;
    for (const plan::Operand& input : problem.inputs) inputs.push_back(alone.add_input("", input.type));
    const Node& node = *alone.add(problem.op, inputs)->producer;
    for (int k = 0; k < std::ssize(inputs); ++k) {
      if (!problem.inputs[k].constant) check_need(problem.inputs[k], rules.input_need(node, k));
    }
    check_need(problem.output, rules.output_need(node));
  }
}

}  // namespace camshaft::testing
