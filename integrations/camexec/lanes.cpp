#include "lanes.h"

#include <algorithm>

#include "camshaft/memory.h"
#include "camshaft/stream.h"

namespace camshaft::camexec {
namespace {

double now_ms(const cli::Stopwatch& clock) { return 1000 * clock.seconds(); }

bool has_only_tensors(const Engine& engine) {
  const auto is_other = [](const Port& port) { return port.is_sequence || port.is_optional; };
  return std::ranges::none_of(engine.inputs(), is_other) && std::ranges::none_of(engine.outputs(), is_other);
}

/// Runs on host memory, and waits for each query.
class HostLane final : public Lane {
 public:
  HostLane(const Engine& engine, const Data& inputs, const cli::Stopwatch& clock)
      : inputs_(inputs),
        clock_(clock),
        context_(engine.create_context()),
        is_bound_(has_only_tensors(engine)) {
    if (!is_bound_) return;
    for (const auto& [name, datum] : inputs) context_.set_input(name, std::get<Tensor>(datum));
    for (const Port& port : engine.outputs()) {
      context_.set_output_allocator(port.name, [kept = Tensor()](auto /*shape*/, size_t bytes) mutable {
        if (bytes > kept.bytes()) kept = Tensor(DType::u8, {static_cast<int64_t>(bytes)});
        return kept.data();
      });
    }
  }

  void start() override {
    const double begun = now_ms(clock_);
    if (is_bound_) {
      context_.enqueue();
      context_.synchronize();
    } else {
      std::ignore = context_.run_data(inputs_);
    }
    const double ended = now_ms(clock_);
    finished.push_back({{begun, ended}, {begun, begun}, {begun, ended}, {ended, ended}});
  }

  void finish() override {}

 private:
  const Data& inputs_;
  cli::Stopwatch clock_;
  Context context_;
  bool is_bound_;
};

/// An input or output on the GPU and, if it crosses in each query, in pinned memory too.
struct Mirror {
  std::shared_ptr<void> device;
  std::shared_ptr<void> host;
  size_t bytes = 0;
  size_t room = 0;

  void* resize(const Engine& engine, size_t new_bytes, bool crosses) {
    bytes = new_bytes;
    if (device && bytes <= room) return device.get();
    room = bytes;
    device = engine.allocate(room);
    if (crosses) host = allocate_pinned(engine, room);
    return device.get();
  }
};

/// A piece of a query, between two events on one stream.
struct Phase {
  explicit Phase(const Engine& engine) : start(engine), end(engine) {}

  GpuEvent start;
  GpuEvent end;
};

/// The events of one query.
struct Flight {
  explicit Flight(const Engine& engine) : upload(engine), compute(engine), download(engine) {}

  Phase upload;
  Phase compute;
  Phase download;
  std::optional<Period> enqueue;  // Set while the query is under way.
};

/// Uploads, kernels and downloads each have a stream, so one query's copies overlap its neighbours' kernels.
/// The queries share their buffers, which is harmless: all have the same inputs, and nothing reads the
/// outputs.
class GpuLane final : public Lane {
 public:
  GpuLane(const Engine& engine, const Data& inputs, const Settings& settings, const cli::Stopwatch& clock)
      : clock_(clock),
        transfers_(!settings.no_transfers),
        uploads_(engine),
        kernels_(engine),
        downloads_(engine),
        origin_(engine),
        context_(engine.create_context()) {
    flights_.emplace_back(engine);
    if (!settings.expose_dma) flights_.emplace_back(engine);
    for (const auto& [name, datum] : inputs) bind_input(engine, name, std::get<Tensor>(datum));
    for (const Port& port : engine.outputs()) bind_output(engine, port.name);
    origin_.record(kernels_.get());
    origin_.wait();
    origin_ms_ = now_ms(clock_);
  }

  void start() override {
    Flight& flight = next_flight();
    if (transfers_) upload(flight);
    flight.compute.start.record(kernels_.get());
    const double begun = now_ms(clock_);
    context_.enqueue(kernels_.get());
    flight.enqueue = {begun, now_ms(clock_)};
    flight.compute.end.record(kernels_.get());
    if (transfers_) download(flight);
  }

  void finish() override {
    for (size_t count = 0; count < flights_.size(); ++count) next_flight();
    context_.synchronize();  // It reports an index that was out of range.
  }

 private:
  void bind_input(const Engine& engine, const std::string& name, const Tensor& tensor) {
    Mirror& input = inputs_.emplace_back();
    void* const address = input.resize(engine, tensor.bytes(), transfers_);
    if (transfers_) {
      std::ranges::copy_n(tensor.data(), tensor.bytes(), static_cast<std::byte*>(input.host.get()));
    } else {
      engine.upload(address, tensor.data(), tensor.bytes());
    }
    context_.set_input(name, tensor.dtype(), tensor.shape(), address, Memory::device);
  }

  void bind_output(const Engine& engine, const std::string& name) {
    const auto allocate = [this, engine, &output = outputs_.emplace_back()](auto /*shape*/, size_t bytes) {
      return output.resize(engine, bytes, transfers_);
    };
    context_.set_output_allocator(name, allocate, Memory::device);
  }

  void upload(Flight& flight) {
    flight.upload.start.record(uploads_.get());
    for (const Mirror& input : inputs_) uploads_.upload(input.device.get(), input.host.get(), input.bytes);
    flight.upload.end.record(uploads_.get());
    flight.upload.end.hold_back(kernels_.get());
  }

  void download(Flight& flight) {
    flight.compute.end.hold_back(downloads_.get());
    flight.download.start.record(downloads_.get());
    for (const Mirror& output : outputs_)
      downloads_.download(output.host.get(), output.device.get(), output.bytes);
    flight.download.end.record(downloads_.get());
  }

  /// The events that were used longest ago, once their query has finished and its times are taken.
  Flight& next_flight() {
    Flight& flight = flights_[turn_++ % flights_.size()];
    if (!flight.enqueue) return flight;
    const Period compute = period_of(flight.compute);
    finished.push_back({*std::exchange(flight.enqueue, std::nullopt),
                        transfers_ ? period_of(flight.upload) : Period{compute.start, compute.start}, compute,
                        transfers_ ? period_of(flight.download) : Period{compute.end, compute.end}});
    return flight;
  }

  /// The driver counts in floats, so a length is measured by itself rather than from the distant origin.
  [[nodiscard]] Period period_of(const Phase& phase) const {
    phase.end.wait();
    const double start = origin_ms_ + phase.start.milliseconds_since(origin_);
    return {start, start + phase.end.milliseconds_since(phase.start)};
  }

  cli::Stopwatch clock_;
  bool transfers_;
  GpuStream uploads_;
  GpuStream kernels_;
  GpuStream downloads_;
  GpuEvent origin_;
  double origin_ms_ = 0;
  std::vector<Flight> flights_;
  size_t turn_ = 0;
  std::vector<Mirror> inputs_;
  std::deque<Mirror> outputs_;  // The allocators point into it.
  Context context_;
};

}  // namespace

bool is_timed_by_gpu(const Engine& engine) {
  return engine.device() != "cpu" && has_only_tensors(engine) &&
         std::ranges::none_of(engine.memory().tiling, &TiledRegion::streamed);
}

std::unique_ptr<Lane> make_lane(const Engine& engine, const Data& inputs, const Settings& settings,
                                const cli::Stopwatch& clock) {
  if (is_timed_by_gpu(engine)) return std::make_unique<GpuLane>(engine, inputs, settings, clock);
  return std::make_unique<HostLane>(engine, inputs, clock);
}

}  // namespace camshaft::camexec
