// The context of a model that takes a host program. Its outputs are copied out of the machine's memory.
#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "engine/context.h"
#include "engine/interface.h"
#include "flow/machine.h"

namespace camshaft::engine {
namespace {

using flow::Content;

bool share_bytes(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto x = reinterpret_cast<uintptr_t>(a);
  const auto y = reinterpret_cast<uintptr_t>(b);
  return a_bytes > 0 && b_bytes > 0 && x < y + b_bytes && y < x + a_bytes;
}

class FlowContext final : public Context::State {
 public:
  FlowContext(std::shared_ptr<const CompiledFlow> flow, std::unique_ptr<plan::Transport> transport)
      : flow_(std::move(flow)),
        interface_(flow_->interface),
        transport_(std::move(transport)),
        machine_(flow_->program, *transport_),
        inputs_(interface_.inputs.size()),
        input_memories_(inputs_.size()),
        outputs_(interface_.outputs.size()) {
    machine_.set_keep_going([this] { return !keep_going || keep_going(); });
    const std::vector<Port> ports = output_ports(interface_);
    for (size_t port = 0; port < ports.size(); ++port) outputs_[port].is_measured = ports[port].is_measured;
  }

  Tensors run(const Tensors& inputs) override {
    return tensors_in(run_data({inputs.begin(), inputs.end()}), "output");
  }

  Data run_data(const Data& inputs) override {
    const std::vector<Datum> ordered = in_port_order(interface_, inputs);
    const Sizes sizes = sizes_from(interface_, ordered);
    Data outputs;
    on_own_stream([&](Stream stream) {
      const std::vector<Content> results = machine_.run(admit(ordered, {}, stream), sizes, stream);
      for (size_t port = 0; port < results.size(); ++port)
        outputs[interface_.outputs[port].name] = to_host(results[port], stream);
    });
    return outputs;
  }

  void set_input(std::string_view name, DType dtype, const std::vector<int64_t>& shape, const void* data,
                 Memory memory) override {
    bind_input(name, Tensor::borrow(dtype, shape, data), memory);
  }

  void set_input(std::string_view name, const Tensor& tensor) override {
    bind_input(name, tensor, Memory::host);
  }

  void set_output(std::string_view name, void* data, size_t capacity_bytes, Memory memory) override {
    Output& output = outputs_[port_named(interface_.outputs, name, "output")];
    if (data == nullptr && capacity_bytes > 0)
      throw argument_error("output {} was given a null pointer", in_quotes(name));
    output.memory = memory;
    output.allocator = [name = std::string(name), data, capacity_bytes](std::span<const int64_t> shape,
                                                                        size_t bytes) {
      if (bytes <= capacity_bytes) return data;
      throw argument_error("output {} has the shape [{}] and needs {} bytes, but was given {}",
                           in_quotes(name), join(shape, ","), bytes, capacity_bytes)
          .hint("give it more room, or use set_output_allocator");
    };
  }

  void set_output_allocator(std::string_view name, OutputAllocator allocator, Memory memory) override {
    Output& output = outputs_[port_named(interface_.outputs, name, "output")];
    if (!allocator) throw argument_error("output {} was given an empty allocator", in_quotes(name));
    output.memory = memory;
    output.allocator = std::move(allocator);
  }

  std::vector<int64_t> output_shape(std::string_view name) override {
    const size_t port = port_named(interface_.outputs, name, "output");
    const flow::Type& type = interface_.outputs[port].type;
    if (outputs_[port].is_measured) {
      if (outputs_[port].shape) return *outputs_[port].shape;
      throw argument_error("output {} is {}, and no run has given it a tensor", in_quotes(name), type)
          .hint(
              "bind it with set_output_allocator, or with set_output and ample room, and ask after enqueue");
    }
    const Sizes sizes = sizes_from(interface_, inputs_);
    std::vector<int64_t> shape;
    for (const std::optional<Dim>& size : type.pattern()) shape.push_back(size->evaluate(sizes));
    return shape;
  }

  void enqueue(Stream stream) override {
    const Sizes sizes = sizes_from(interface_, inputs_);
    for (size_t port = 0; port < outputs_.size(); ++port) check_bound(port);
    on_stream(stream, [&] {
      const std::vector<Content> results =
          machine_.run(admit(inputs_, input_memories_, stream), sizes, stream);
      for (size_t port = 0; port < results.size(); ++port) deliver(port, results[port], stream);
    });
  }

  void synchronize() override {
    transport_->synchronize();
    machine_.check();
  }

  std::function<double(int)> timer(const Data& inputs) override {
    const std::vector<Datum> ordered = in_port_order(interface_, inputs);
    const Sizes sizes = sizes_from(interface_, ordered);
    std::vector<Content> admitted;
    on_own_stream([&](Stream stream) { admitted = admit(ordered, {}, stream); });
    return [this, admitted, sizes](int repeats) {
      const double total = milliseconds_of([&] {
        on_own_stream([&](Stream stream) {
          for (int i = 0; i < repeats; ++i) machine_.run(admitted, sizes, stream);
        });
      });
      return total / repeats;
    };
  }

  /// A segment is timed in its 1st, 2nd, 4th... run, and each time stands for the runs up to the next.
  std::vector<double> profile(const Data& inputs, const StepObserver& observe) override {
    struct Sample {
      uint64_t runs = 0;
      std::vector<double> times;
    };
    std::map<const flow::Segment*, Sample> samples;
    std::vector<double> totals(flow_->step_count);
    machine_.set_observer([&](const flow::Segment& segment, plan::Runner& runner, const plan::Run& bound) {
      const auto first = flow_->first_steps.find(&segment);
      if (first == flow_->first_steps.end()) return;  // It was compiled during a run.
      auto& [runs, times] = samples[&segment];
      if (std::has_single_bit(++runs)) times = runner.profile(bound);
      for (size_t step = 0; step < times.size(); ++step) totals[first->second + step] += times[step];
      observe(first->second, times.size(), bound.sizes);
    });
    const std::shared_ptr<void> stop_observing(nullptr, [this](void*) { machine_.set_observer(nullptr); });
    timer(inputs)(1);
    return totals;
  }

 private:
  struct Output {
    bool is_measured = false;
    OutputAllocator allocator;
    Memory memory = Memory::host;
    std::optional<std::vector<int64_t>> shape;  // In the last run.
    const void* data = nullptr;
    size_t bytes = 0;
  };

  /// Even work that ends in an error may still be using the pool.
  void on_stream(Stream stream, const std::function<void()>& work) {
    transport_->begin(stream);
    try {
      work();
    } catch (...) {
      transport_->end(stream);
      throw;
    }
    transport_->end(stream);
  }

  /// Waits for the work.
  void on_own_stream(const std::function<void(Stream)>& work) {
    const Stream stream = transport_->own_stream();
    on_stream(stream, [&] { work(stream); });
    synchronize();
  }

  /// The inputs are on the host unless `memories` says otherwise.
  std::vector<Content> admit(std::span<const Datum> inputs, std::span<const Memory> memories, Stream stream) {
    std::vector<Content> contents(inputs.size());
    for (size_t port = 0; port < inputs.size(); ++port) {
      if (const auto* tensor = std::get_if<Tensor>(&inputs[port])) {
        contents[port] = machine_.admit(*tensor, memories.empty() ? Memory::host : memories[port], stream);
      } else if (const auto* sequence = std::get_if<Sequence>(&inputs[port])) {
        std::vector<flow::Array> arrays;
        for (const Tensor& member : *sequence) arrays.push_back(machine_.admit(member, Memory::host, stream));
        contents[port] = flow::List(std::move(arrays));
      }
    }
    return contents;
  }

  Datum to_host(const Content& content, Stream stream) {
    const auto copy_of = [&](const flow::Array& array) {
      Tensor copy(array.tensor.dtype(), array.tensor.shape());
      transport_->copy(copy.data(), Memory::host, array.tensor.data(), transport_->memory(), copy.bytes(),
                       stream);
      return copy;
    };
    if (const auto* array = std::get_if<flow::Array>(&content)) return copy_of(*array);
    const auto* list = std::get_if<flow::List>(&content);
    if (list == nullptr) return {};
    Sequence sequence;
    std::ranges::transform(list->arrays(), std::back_inserter(sequence), copy_of);
    return sequence;
  }

  void bind_input(std::string_view name, const Tensor& tensor, Memory memory) {
    const size_t port = port_named(interface_.inputs, name, "input");
    check_input(interface_, port, tensor);
    if (tensor.data() == nullptr && tensor.bytes() > 0)
      throw argument_error("input {} was given a null pointer for {}", in_quotes(name), describe(tensor));
    inputs_[port] = tensor;
    input_memories_[port] = memory;
  }

  void check_bound(size_t port) const {
    const auto& [name, type] = interface_.outputs[port];
    if (!type.may_be_tensor && type.may_be_sequence)
      throw argument_error("output {} is a sequence, which cannot be bound", in_quotes(name))
          .hint("call run_data");
    if (!outputs_[port].allocator)
      throw argument_error("output {} is not bound", in_quotes(name))
          .hint("call set_output or set_output_allocator");
  }

  /// An empty optional is given no memory and no shape.
  void deliver(size_t port, const Content& content, Stream stream) {
    const auto& [name, type] = interface_.outputs[port];
    Output& output = outputs_[port];
    output.bytes = 0;
    output.shape.reset();
    if (std::holds_alternative<std::monostate>(content)) return;
    const Tensor& tensor = flow::array_in(content).tensor;
    require(type.dtype.value_or(DType::f32) == tensor.dtype(),
            "output {} is declared as {}, but the model computes {}", in_quotes(name), type,
            describe(tensor));
    output.shape = tensor.shape();
    void* const data = output.allocator(tensor.shape(), tensor.bytes());
    if (data == nullptr && tensor.bytes() > 0)
      throw argument_error("the allocator of output {} gave a null pointer for {}", in_quotes(name),
                           describe(tensor));
    output.data = data;
    output.bytes = tensor.bytes();
    check_apart(port);
    transport_->copy(data, output.memory, tensor.data(), transport_->memory(), tensor.bytes(), stream);
  }

  void check_apart(size_t port) const {
    const auto check = [&](const void* data, size_t bytes, std::string_view side, const std::string& other) {
      if (!share_bytes(outputs_[port].data, outputs_[port].bytes, data, bytes)) return;
      throw argument_error("the memory of output {} overlaps that of {} {}",
                           in_quotes(interface_.outputs[port].name), side, in_quotes(other))
          .hint("give each output memory of its own");
    };
    for (size_t other = 0; other < inputs_.size(); ++other) {
      if (const auto* input = std::get_if<Tensor>(&inputs_[other]))
        check(input->data(), input->bytes(), "input", interface_.inputs[other].name);
    }
    for (size_t other = 0; other < port; ++other)
      check(outputs_[other].data, outputs_[other].bytes, "output", interface_.outputs[other].name);
  }

  std::shared_ptr<const CompiledFlow> flow_;
  const flow::Interface& interface_;
  std::unique_ptr<plan::Transport> transport_;
  flow::Machine machine_;

  std::vector<Datum> inputs_;  // As they are bound, perhaps in device memory.
  std::vector<Memory> input_memories_;
  std::vector<Output> outputs_;
};

}  // namespace

std::unique_ptr<Context::State> make_flow_context(std::shared_ptr<const CompiledFlow> flow,
                                                  std::unique_ptr<plan::Transport> transport) {
  return std::make_unique<FlowContext>(std::move(flow), std::move(transport));
}

}  // namespace camshaft::engine
