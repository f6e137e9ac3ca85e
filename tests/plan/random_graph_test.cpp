// Seeded graphs, optimised and laid out, against their own reference. CAMSHAFT_RANDOM_GRAPHS sets how many.
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "interpreter.h"
#include "ops/views.h"
#include "passes/pipeline.h"
#include "plan/branches.h"
#include "plan/schedule.h"
#include "support/network.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

/// Every value has four axes. The first is an open size in half of the graphs.
class RandomNetwork : public Network {
 public:
  explicit RandomNetwork(unsigned seed) : bits_(seed) {
    const Dim batch = seed % 2 == 0 ? open_size("n", 2) : Dim(1 + below(2));
    values_ = {input({batch, 4 + 2 * below(3), 4, 2 + below(3)})};
    for (int count = 4 + below(14); count > 0; --count) {
      Value* value = grow(pick());
      if (product(value->shape()).evaluate(Sizes{1}) <= 600) values_.push_back(value);
    }
    output(values_.back());
    for (int count = below(3); count > 0; --count) output(values_[below(std::ssize(values_))]);
  }

 private:
  int below(int64_t limit) { return static_cast<int>(bits_() % limit); }
  int inner_axis() { return 1 + below(3); }
  static int64_t size(const Value* x, int axis) { return x->shape()[axis].value(); }

  /// Mostly the newest, so that chains form.
  Value* pick() { return below(3) > 0 ? values_.back() : values_[below(std::ssize(values_))]; }

  /// A value whose shape is `x`'s, except perhaps along `free_axis`.
  Value* partner(Value* x, int free_axis = -1) {
    std::vector<Value*> fitting;
    for (Value* value : values_) {
      Shape shape = value->shape();
      if (free_axis >= 0) shape[free_axis] = x->shape()[free_axis];
      if (shape == x->shape()) fitting.push_back(value);
    }
    Value* chosen = fitting[below(std::ssize(fitting))];
    return below(2) == 0 ? chosen : conv(chosen, size(chosen, 1));
  }

  Value* random_slice(Value* x) {
    const int axis = inner_axis();
    const int start = below(size(x, axis));
    const int64_t step = std::array{1, 1, 2, -1}[below(4)];
    const int64_t room = step > 0 ? (size(x, axis) - start + step - 1) / step : start + 1;
    ops::Slice op = ops::Slice::along(x->shape(), axis, start, 1 + below(room));
    op.steps[axis] = step;
    return build().add(op, {x});
  }

  Value* random_reshape(Value* x) {
    Shape shape = x->shape();
    const int from = inner_axis();
    const int64_t factor = size(x, from) % 2 == 0 && below(2) == 0 ? 2 : size(x, from);
    shape[from] = shape[from] / factor;
    shape[inner_axis()] *= factor;
    return reshape(x, shape);
  }

  Value* random_transpose(Value* x) {
    std::vector<int> order = identity_permutation(4);
    for (int k = 0; k < 2; ++k) std::swap(order[1 + k], order[inner_axis()]);
    return transpose(x, order);
  }

  Value* random_concat(Value* x) {
    const int axis = inner_axis();
    std::vector<Value*> parts = {x};
    if (size(x, axis) > 1 && below(3) == 0)
      parts = {slice(x, axis, 0, 1), slice(x, axis, 1, size(x, axis) - 1)};
    for (int count = 1 + below(2); count > 0; --count) {
      Value* part = partner(x, axis);
      parts.insert(parts.begin() + below(std::ssize(parts) + 1), part);
    }
    return concat(parts, axis);
  }

  /// Work along the axis that may be open. A Slice of it may turn out to be empty.
  Value* along_batch(Value* x) {
    Shape shape = x->shape();
    const Dim batch = shape[0];
    switch (below(5)) {
      case 0: return concat({x, partner(x, 0)}, 0);
      case 1: return proven_less(0, batch) ? slice(x, 0, 1, batch - 1) : x;
      case 2: return pad(x, 0, 1, 0);
      case 3: return softmax(x, 0);
      default: shape[0] *= std::exchange(shape[inner_axis()], Dim(1)); return reshape(x, shape);
    }
  }

  Value* upsample(Value* x, int axis) {
    TensorType type = x->type;
    type.shape[axis] *= 2;
    return build().map(type, [&](ops::Operands& in, Indices at) {
      at[axis] = at[axis] / 2;
      return in.load(x, at);
    });
  }

  Value* summed_convs(Value* x, int64_t filters) {
    Value* first = conv(partner(x, 1), filters);
    return binary(Fn::add, first, conv(x, filters));
  }

  Value* with_constant(Value* x) {
    std::vector<int64_t> shape(4, 1);
    const int axis = inner_axis();
    shape[axis] = size(x, axis);
    return binary(below(2) == 0 ? Fn::add : Fn::multiply, x, weights(shape));
  }

  Value* grow(Value* x) {
    const int a = below(12);
    const int b = below(2);
    const int axis = inner_axis();
    switch (below(25)) {
      case 0:
      case 1: return conv(x, 1 + a, 1 + 2 * b, axis == 1 ? 2 : 1);
      case 2: return matmul(x, weights({size(x, 3), 1 + a / 2}, 0.5));
      case 3: return unary(matmul(x, transpose(partner(x), {0, 1, 3, 2})), Fn::tanh);
      case 4: return max_pool(x, 3);
      case 5: return softmax(x, axis);
      case 6: return b == 0 ? mean(x, axis) : binary(Fn::subtract, x, mean(partner(x), axis));
      case 7: return b == 0 ? relu(x) : unary(x, Fn::cos);
      case 8: return silu(x);
      case 9:
      case 10: return with_constant(x);
      case 11:
      case 12: return binary(b == 0 ? Fn::add : Fn::max, x, partner(x));
      case 13: return pad(x, axis, a % 3 - b, 1);
      case 14: return random_slice(x);
      case 15:
      case 16: return random_reshape(x);
      case 17: return random_transpose(x);
      case 18:
      case 19: return along_batch(x);
      case 22: return summed_convs(x, 1 + a);
      case 20: return upsample(x, axis);
      case 21: return unary(x, [&](const Expr& e) { return b == 0 ? e * 0.5 : 0.25 - e; });
      default: return random_concat(x);
    }
  }

  std::mt19937 bits_;
  std::vector<Value*> values_;
};

void check(unsigned seed) {
  RandomNetwork network(seed);
  const std::vector<Tensor> inputs = network.random_inputs({1 + seed / 2 % 3});
  const std::vector<Tensor> original = evaluate(network.graph, inputs);

  // One graph in five is laid out as it stands, with all of its views.
  const Precision precision = seed % 5 < 2 ? Precision::fp16 : Precision::fp32;
  network.graph.fuses_sparingly = seed % 7 == 0;
  if (seed % 5 != 4) passes::optimize(network.graph, precision, Reporter());
  SCOPED_TRACE(network.graph.str());
  const std::vector<Tensor> optimized = evaluate(network.graph, inputs);
  for (size_t port = 0; port < original.size(); ++port)
    ASSERT_TRUE(near(optimized[port], original[port], precision == Precision::fp16 ? 1e-2 : 1e-5));

  const AlignedRules aligned;
  const DenseRules dense;
  for (const plan::LayoutRules* rules : std::array<const plan::LayoutRules*, 2>{&aligned, &dense}) {
    plan::Program program = plan::lay_out(network.graph, *rules);
    plan::economize(program);
    check_needs(program, *rules);
    plan::Program branched = program;
    plan::find_branches(program, std::vector(program.steps.size(), 10.0), branched);
    for (const plan::Program& version : {program, in_reckless_order(branched)}) {
      const std::vector<Tensor> got = interpret(version, inputs);
      for (size_t port = 0; port < got.size(); ++port) ASSERT_TRUE(near(got[port], optimized[port], 0));
    }
  }
}

TEST(RandomGraphs, AgreeWithTheirReference) {
  const char* wanted = std::getenv("CAMSHAFT_RANDOM_GRAPHS");
  const unsigned count = wanted != nullptr ? std::stoul(wanted) : 200;
  for (unsigned seed = 0; seed < count && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    try {
      check(seed);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

}  // namespace
}  // namespace camshaft::testing
