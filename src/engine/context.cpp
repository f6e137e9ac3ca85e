#include "engine/context.h"

#include "base/clock.h"
#include "base/error.h"
#include "engine/budget.h"
#include "engine/state.h"
#include "engine/timing.h"

namespace camshaft {
namespace {

void check_memory(const Context::State& state, std::string_view name, Memory memory) {
  if (memory == Memory::host || !state.on_cpu) return;
  throw argument_error("{} was given device memory, but the engine runs on the CPU", in_quotes(name))
      .hint("give host memory, or choose the device cuda");
}

Timing measure_unless_stopped(const Context::State& state, const std::function<double(int)>& time_batch,
                              double seconds) {
  const auto time_unless_stopped = [&](int repeats) {
    if (state.keep_going && !state.keep_going())
      throw Error(Error::Kind::cancelled, "the benchmark was stopped");
    return time_batch(repeats);
  };
  return engine::measure(time_unless_stopped, seconds);
}

}  // namespace

Tensors engine::tensors_in(const Data& data, std::string_view side) {
  Tensors tensors;
  for (const auto& [name, datum] : data) {
    if (const auto* tensor = std::get_if<Tensor>(&datum)) {
      tensors[name] = *tensor;
      continue;
    }
    throw argument_error("{} {} is {}, not a tensor", side, in_quotes(name),
                         std::holds_alternative<Sequence>(datum) ? "a sequence" : "empty")
        .hint(side == "input" ? "give it a tensor"
                              : "call run_data, which gives sequences and optionals too");
  }
  return tensors;
}

std::unique_ptr<Context::State> engine::make_context(const std::shared_ptr<const Engine::State>& engine) {
  std::unique_ptr<Context::State> context =
      engine->flow ? make_flow_context(engine->flow, engine->backend->make_transport())
                   : make_graph_context(engine);
  return engine->untied ? make_untying_context(engine, std::move(context)) : std::move(context);
}

Context Engine::create_context() const {
  std::unique_ptr<Context::State> context = engine::make_context(state_);
  context->engine = state_;
  context->on_cpu = device() == "cpu";
  context->allowance = engine::allowance_for_context(state_->summary.memory);
  return Context(std::move(context));
}

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

Tensors Context::run(const Tensors& inputs) {
  const Allowance::Scope scope(state_->allowance);
  return state_->run(inputs);
}

Data Context::run_data(const Data& inputs) {
  const Allowance::Scope scope(state_->allowance);
  return state_->run_data(inputs);
}

void Context::set_input(std::string_view name, DType dtype, const std::vector<int64_t>& shape,
                        const void* data, Memory memory) {
  check_memory(*state_, name, memory);
  state_->set_input(name, dtype, shape, data, memory);
}

void Context::set_input(std::string_view name, const Tensor& tensor) { state_->set_input(name, tensor); }

void Context::set_output(std::string_view name, void* data, size_t capacity_bytes, Memory memory) {
  check_memory(*state_, name, memory);
  state_->set_output(name, data, capacity_bytes, memory);
}

void Context::set_output_allocator(std::string_view name, OutputAllocator allocator, Memory memory) {
  check_memory(*state_, name, memory);
  state_->set_output_allocator(name, std::move(allocator), memory);
}

std::vector<int64_t> Context::output_shape(std::string_view name) const { return state_->output_shape(name); }

void Context::enqueue(Stream stream) {
  const Allowance::Scope scope(state_->allowance);
  state_->enqueue(stream);
}

void Context::synchronize() { state_->synchronize(); }

void Context::set_keep_going(std::function<bool()> keep_going) { state_->keep_going = std::move(keep_going); }

Timing Context::benchmark(const Tensors& inputs, double seconds) {
  return benchmark_data({inputs.begin(), inputs.end()}, seconds);
}

Timing Context::benchmark_data(const Data& inputs, double seconds) {
  const Allowance::Scope scope(state_->allowance);
  return measure_unless_stopped(*state_, state_->timer(inputs), seconds);
}

Timing Context::benchmark_bound(double seconds) {
  const auto time_batch = [&](int repeats) {
    const double total = milliseconds_of([&] {
      for (int i = 0; i < repeats; ++i) enqueue();
      synchronize();
    });
    return total / repeats;
  };
  return measure_unless_stopped(*state_, time_batch, seconds);
}

std::vector<double> Context::profile(const Tensors& inputs) {
  return profile_data({inputs.begin(), inputs.end()});
}

std::vector<double> Context::profile_data(const Data& inputs) {
  const Allowance::Scope scope(state_->allowance);
  return state_->profile(inputs, [](size_t, size_t, const Sizes&) {});
}

}  // namespace camshaft
