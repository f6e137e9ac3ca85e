#pragma once

#include <functional>
#include <memory>

#include "base/allowance.h"
#include "camshaft/engine.h"
#include "flow/program.h"
#include "plan/transport.h"

namespace camshaft {

/// What `Context` does, in one way for a model that is a single graph and in another for a program.
struct Context::State {
  virtual ~State() = default;

  virtual Tensors run(const Tensors& inputs) = 0;
  virtual Data run_data(const Data& inputs) = 0;

  virtual void set_input(std::string_view name, DType dtype, const std::vector<int64_t>& shape,
                         const void* data, Memory memory) = 0;
  virtual void set_input(std::string_view name, const Tensor& tensor) = 0;
  virtual void set_output(std::string_view name, void* data, size_t capacity_bytes, Memory memory) = 0;
  virtual void set_output_allocator(std::string_view name, OutputAllocator allocator, Memory memory) = 0;
  virtual std::vector<int64_t> output_shape(std::string_view name) = 0;
  virtual void enqueue(Stream stream) = 0;
  virtual void synchronize() = 0;

  /// Gives a function that does so many runs and gives their mean milliseconds.
  virtual std::function<double(int repeats)> timer(const Data& inputs) = 0;
  /// Is told each time that `count` steps from `first` have run, and at what sizes.
  using StepObserver = std::function<void(size_t first, size_t count, const Sizes& sizes)>;
  virtual std::vector<double> profile(const Data& inputs, const StepObserver& observe) = 0;

  std::shared_ptr<const Engine::State> engine;  // Of the context that the caller holds.
  bool on_cpu = true;
  std::shared_ptr<Allowance> allowance;  // Null unless a budget was given.
  std::function<bool()> keep_going;
};

namespace engine {

/// A compiled program, and where each of its segments' steps lie among the engine's.
struct CompiledFlow {
  flow::Interface interface;
  std::shared_ptr<const flow::Program> program;
  std::map<const flow::Segment*, size_t> first_steps;
  size_t step_count = 0;
};

/// Of whichever kind the engine needs.
std::unique_ptr<Context::State> make_context(const std::shared_ptr<const Engine::State>& engine);
std::unique_ptr<Context::State> make_untying_context(std::shared_ptr<const Engine::State> engine,
                                                     std::unique_ptr<Context::State> tied);
std::unique_ptr<Context::State> make_graph_context(std::shared_ptr<const Engine::State> engine);
std::unique_ptr<Context::State> make_flow_context(std::shared_ptr<const CompiledFlow> flow,
                                                  std::unique_ptr<plan::Transport> transport);

/// Throws an argument error unless every entry is a tensor. `side` is "input" or "output".
Tensors tensors_in(const Data& data, std::string_view side);

}  // namespace engine
}  // namespace camshaft
