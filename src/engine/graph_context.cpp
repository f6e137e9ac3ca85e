// The context of a model that is one graph: the caller's memory goes straight to the runner.
#include "engine/bindings.h"
#include "engine/context.h"
#include "engine/state.h"

namespace camshaft::engine {
namespace {

class GraphContext final : public Context::State {
 public:
  explicit GraphContext(std::shared_ptr<const Engine::State> engine)
      : engine_(std::move(engine)), bindings_(signature()), runner_(engine_->plans.at(0)->make_runner()) {}

  Tensors run(const Tensors& inputs) override {
    const HostRun host(signature(), inputs);
    idle_runner().run(host.run);
    return std::move(host.outputs);
  }

  Data run_data(const Data& inputs) override {
    const Tensors outputs = run(tensors_in(inputs, "input"));
    return {outputs.begin(), outputs.end()};
  }

  void set_input(std::string_view name, DType dtype, const std::vector<int64_t>& shape, const void* data,
                 Memory memory) override {
    bindings_.set_input(name, dtype, shape, data, memory);
  }

  void set_input(std::string_view name, const Tensor& tensor) override { bindings_.set_input(name, tensor); }

  void set_output(std::string_view name, void* data, size_t capacity_bytes, Memory memory) override {
    bindings_.set_output(name, data, capacity_bytes, memory);
  }

  void set_output_allocator(std::string_view name, OutputAllocator allocator, Memory memory) override {
    bindings_.set_output_allocator(name, std::move(allocator), memory);
  }

  std::vector<int64_t> output_shape(std::string_view name) override {
    return bindings_.output_shape(signature().output_port(name));
  }

  void enqueue(Stream stream) override {
    const plan::Run& bound = bindings_.run();
    in_flight_ = true;
    runner_->enqueue(bound, stream);
  }

  void synchronize() override { idle_runner(); }

  std::function<double(int)> timer(const Data& inputs) override {
    return [host = std::make_shared<HostRun>(signature(), tensors_in(inputs, "input")),
            &runner = idle_runner()](int repeats) { return runner.time(host->run, repeats); };
  }

  std::vector<double> profile(const Data& inputs, const StepObserver& observe) override {
    const HostRun host(signature(), tensors_in(inputs, "input"));
    std::vector<double> times = idle_runner().profile(host.run);
    observe(0, times.size(), host.run.sizes);
    return times;
  }

 private:
  [[nodiscard]] const Signature& signature() const { return engine_->summary.signature; }

  /// The runner, once its arena is free: a run on its own stream would not wait for one on the caller's.
  plan::Runner& idle_runner() {
    if (std::exchange(in_flight_, false)) runner_->synchronize();
    return *runner_;
  }

  std::shared_ptr<const Engine::State> engine_;
  Bindings bindings_;
  std::unique_ptr<plan::Runner> runner_;
  bool in_flight_ = false;
};

}  // namespace

std::unique_ptr<Context::State> make_graph_context(std::shared_ptr<const Engine::State> engine) {
  return std::make_unique<GraphContext>(std::move(engine));
}

}  // namespace camshaft::engine
