// Sends each run to the engine itself or, if input axes of one name differ, to its `UntiedEngine`.
#include <algorithm>

#include "engine/context.h"
#include "engine/state.h"
#include "engine/untied_engine.h"

namespace camshaft::engine {
namespace {

class UntyingContext final : public Context::State {
 public:
  UntyingContext(std::shared_ptr<const Engine::State> engine, std::unique_ptr<State> tied)
      : engine_(std::move(engine)),
        ports_(engine_->summary.signature.inputs),
        tied_(adopt(std::move(tied))),
        latest_(tied_.get()),
        sizes_(engine_->summary.signature.symbols.size()) {}

  Tensors run(const Tensors& inputs) override { return context_for(inputs).run(inputs); }
  Data run_data(const Data& inputs) override { return context_for(inputs).run_data(inputs); }
  std::function<double(int)> timer(const Data& inputs) override { return context_for(inputs).timer(inputs); }
  std::vector<double> profile(const Data& inputs, const StepObserver& observe) override {
    return tied_->profile(inputs, observe);
  }

  void set_input(std::string_view name, DType dtype, const std::vector<int64_t>& shape, const void* data,
                 Memory memory) override {
    tied_->set_input(name, dtype, shape, data, memory);
    Input& input = entry(inputs_, name);
    input.type.dtype = dtype;
    input.type.shape = shape;
    input.data = data;
    input.memory = memory;
  }

  void set_input(std::string_view name, const Tensor& tensor) override {
    set_input(name, tensor.dtype(), tensor.shape(), tensor.data(), Memory::host);
    tied_->set_input(name, tensor);  // It keeps the tensor alive.
  }

  void set_output(std::string_view name, void* data, size_t capacity_bytes, Memory memory) override {
    tied_->set_output(name, data, capacity_bytes, memory);
    entry(outputs_, name) = {data, capacity_bytes, nullptr, memory};
  }

  void set_output_allocator(std::string_view name, OutputAllocator allocator, Memory memory) override {
    // Both contexts call the one allocator, which may have state.
    if (allocator) {
      allocator = [shared = std::make_shared<OutputAllocator>(std::move(allocator))](
                      std::span<const int64_t> shape, size_t bytes) { return (*shared)(shape, bytes); };
    }
    tied_->set_output_allocator(name, allocator, memory);
    entry(outputs_, name) = {nullptr, 0, std::move(allocator), memory};
  }

  std::vector<int64_t> output_shape(std::string_view name) override {
    return bound_context().output_shape(name);
  }

  void enqueue(Stream stream) override {
    State& context = bound_context();
    if (&context != latest_) synchronize();
    latest_ = &context;
    context.enqueue(stream);
  }

  void synchronize() override { latest_->synchronize(); }

 private:
  struct Input {
    GivenType type;
    const void* data = nullptr;
    Memory memory = Memory::host;
  };

  struct Output {
    void* data = nullptr;
    size_t capacity_bytes = 0;
    OutputAllocator allocator;
    Memory memory = Memory::host;
  };

  template <class T>
  using ByName = std::map<std::string, T, std::less<>>;

  template <class T>
  static T& entry(ByName<T>& entries, std::string_view name) {
    const auto found = entries.find(name);
    return found != entries.end() ? found->second : entries[std::string(name)];
  }

  static const std::vector<int64_t>* shape_of(const Input& input) { return &input.type.shape; }
  static const std::vector<int64_t>* shape_of(const Tensor& tensor) { return &tensor.shape(); }
  static const std::vector<int64_t>* shape_of(const Datum& datum) {
    const auto* tensor = std::get_if<Tensor>(&datum);
    return tensor != nullptr ? &tensor->shape() : nullptr;
  }

  std::unique_ptr<State> adopt(std::unique_ptr<State> context) {
    context->keep_going = [this] { return !keep_going || keep_going(); };
    return context;
  }

  /// The types of the inputs if axes of one name differ; nothing if they agree, or something else is amiss.
  template <class T>
  std::vector<GivenType> disagreement_among(const ByName<T>& inputs) {
    std::ranges::fill(sizes_, -1);
    bool differ = false;
    for (const auto& [name, type] : ports_) {
      const auto input = inputs.find(name);
      const std::vector<int64_t>* shape = input != inputs.end() ? shape_of(input->second) : nullptr;
      if (shape == nullptr || shape->size() != type.shape.size()) return {};
      for (size_t axis = 0; axis < shape->size(); ++axis) {
        const Atom* symbol = type.shape[axis].as_atom();
        const int64_t before =
            symbol != nullptr ? std::exchange(sizes_.at(symbol->number), (*shape)[axis]) : -1;
        differ |= before >= 0 && before != (*shape)[axis];
      }
    }
    std::vector<GivenType> types;
    for (size_t port = 0; differ && port < ports_.size(); ++port)
      types.push_back({ports_[port].type.dtype, *shape_of(inputs.at(ports_[port].name))});
    return types;
  }

  template <class T>
  State& context_for(const ByName<T>& inputs) {
    const std::vector<GivenType> types = disagreement_among(inputs);
    if (types.empty()) return *tied_;
    if (!untied_) untied_ = adopt(make_context(engine_->untied->for_inputs(types, keep_going)));
    return *untied_;
  }

  State& bound_context() {
    State& context = context_for(inputs_);
    if (&context == tied_.get()) return context;
    for (const auto& [name, input] : inputs_)
      context.set_input(name, input.type.dtype, input.type.shape, input.data, input.memory);
    for (const auto& [name, output] : outputs_) {
      if (output.allocator) {
        context.set_output_allocator(name, output.allocator, output.memory);
      } else {
        context.set_output(name, output.data, output.capacity_bytes, output.memory);
      }
    }
    return context;
  }

  std::shared_ptr<const Engine::State> engine_;
  std::span<const NamedType> ports_;
  std::unique_ptr<State> tied_;
  std::unique_ptr<State> untied_;
  State* latest_;  // Of the last `enqueue`.
  ByName<Input> inputs_;
  ByName<Output> outputs_;
  Sizes sizes_;
};

}  // namespace

std::unique_ptr<Context::State> make_untying_context(std::shared_ptr<const Engine::State> engine,
                                                     std::unique_ptr<Context::State> tied) {
  return std::make_unique<UntyingContext>(std::move(engine), std::move(tied));
}

}  // namespace camshaft::engine
