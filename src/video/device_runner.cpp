#include <algorithm>

#include "base/numeric.h"
#include "base/parse.h"
#include "base/text.h"
#include "cuda/kernel_files.h"
#include "cuda/nvrtc.h"
#include "cuda/resources.h"
#include "cuda/target.h"
#include "plan/cache.h"
#include "video/runner.h"

namespace camshaft::video {
namespace {

namespace api = cuda::api;
using cuda::driver;

constexpr int painter_threads = 256;

/// Unlike the tuner's, this key leaves out the compiler, so that finding the binary takes none.
Blob painter_binary(const NetworkInput& input, int sm, const plan::Cache& cache) {
  const std::string source = fmt::format(
      "#include \"types.cuh\"\nusing Element = {};\nconstexpr int kThreads = {}, kWidth = {}, kHeight = {};\n"
      "#include \"paint_crops.cuh\"\n",
      input.dtype, painter_threads, input.canvas.width, input.canvas.height);
  std::string identity = fmt::format("sm_{} under driver {}: {}", sm, driver().version, source);
  for (const cuda::KernelFile& file : cuda::kernel_files()) identity += file.text;
  const Digest key = digest_of(identity);
  if (std::optional<Blob> cached = cache.find(key)) return *std::move(cached);
  Blob binary = cuda::Nvrtc::find(driver().version / 1000).compile(source, sm).image;
  cache.prepare(Reporter::silent());
  cache.store(key, binary);
  return binary;
}

/// All its work is on one stream, so each batch can reuse the device memory of the one before. Its CUDA
/// context must be current.
class Pipeline {
 public:
  Pipeline(const Network& network, const Blob& painter)
      : input_(network.input),
        painter_(painter, {.entry = "paint_crops", .threads = painter_threads}),
        uploads_(input_.batch),
        context_(network.engine.create_context()) {
    const size_t bytes = input_.batch * input_.crop_bytes();
    driver().fill(batch_.reserve(bytes, "the network's input"), 0, bytes, stream_.get());
    if (const std::span means = std::as_bytes(std::span(input_.means)); !means.empty()) {
      driver().upload(means_.reserve(means.size(), "the mean picture"), means.data(), means.size(),
                      stream_.get());
      driver().wait_for_stream(stream_.get());
      input_.canvas.means = reinterpret_cast<const float*>(means_.address());
    }
    for (const Port& port : network.engine.outputs()) bind_output(port);
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { drain(); }

  void start(size_t slot, std::span<const Crop> crops, api::Stream callers) {
    if (std::ranges::any_of(crops, [](const Crop& crop) { return crop.frame.memory == Memory::device; })) {
      driver().record_event(frames_ready_.get(), callers);
      driver().order_after_event(stream_.get(), frames_ready_.get(), 0);
    }
    for (size_t first = 0; first < crops.size(); first += crops_per_launch)
      paint(crops.subspan(first, std::min<size_t>(crops_per_launch, crops.size() - first)), first);
    latest_ = &slots_.at(slot);
    context_.set_input(input_.name, input_.dtype, input_.run_shape(crops.size()),
                       reinterpret_cast<const void*>(batch_.address()), Memory::device);
    context_.enqueue({stream_.get()});
    driver().record_event(latest_->done.get(), stream_.get());
  }

  const Outputs& wait(size_t slot) {
    driver().wait_for_event(slots_.at(slot).done.get());
    if (latest_ == &slots_[slot]) context_.synchronize();  // Some of a run's faults show only here.
    return slots_[slot].outputs;
  }

  void drain() noexcept { driver().wait_for_stream.unchecked(stream_.get()); }

 private:
  struct Slot {
    std::vector<cuda::PinnedMemory> memory;
    Outputs outputs;
    cuda::OwnedEvent done = cuda::make_event(api::event_untimed);
  };

  void bind_output(const Port& port) {
    const size_t number = slots_[0].outputs.size();
    for (Slot& slot : slots_) {
      slot.memory.emplace_back();
      slot.outputs.emplace_back();
    }
    const auto allocate = [this, number, dtype = port.dtype](std::span<const int64_t> shape, size_t bytes) {
      void* const memory = latest_->memory[number].reserve(bytes);
      latest_->outputs[number] = Tensor::borrow(dtype, {shape.begin(), shape.end()}, memory);
      return memory;
    };
    context_.set_output_allocator(port.name, allocate);
  }

  /// A frame in host memory crosses the bus once, however many crops it has.
  const std::array<Plane, 3>& planes_on_device(const Crop& crop) {
    if (crop.frame.memory == Memory::device) return crop.frame.planes;
    if (!crop.starts_frame) return uploaded_;
    std::array<cuda::DeviceMemory, 3>& memory = uploads_[upload_count_++ % uploads_.size()];
    for (size_t plane = 0; plane < memory.size(); ++plane) {
      const size_t bytes = plane_bytes(crop.frame, plane);
      if (bytes == 0) continue;
      const api::Pointer copy = memory[plane].reserve(bytes, "a copy of a frame");
      driver().upload(copy, crop.frame.planes[plane].data, bytes, stream_.get());
      uploaded_[plane] = {reinterpret_cast<const void*>(copy), crop.frame.planes[plane].stride};
    }
    return uploaded_;
  }

  void paint(std::span<const Crop> crops, size_t place_in_batch) {
    CropLaunch launch = {
        .canvas = input_.canvas,
        .input = reinterpret_cast<void*>(batch_.address() + place_in_batch * input_.crop_bytes())};
    for (size_t k = 0; k < crops.size(); ++k) launch.crops[k] = crops[k].pixels(planes_on_device(crops[k]));
    const std::span arguments = std::as_bytes(std::span(&launch, 1));
    const int blocks_per_crop = ceil_div(input_.canvas.width * input_.canvas.height, painter_threads);
    const cuda::Call call = {.function = painter_.handle(),
                             .blocks = static_cast<unsigned>(crops.size() * blocks_per_crop),
                             .threads = painter_threads,
                             .passes = 1,
                             .arguments = {arguments.begin(), arguments.end()}};
    call.enqueue(stream_.get(), false);
  }

  NetworkInput input_;
  cuda::Function painter_;
  cuda::OwnedStream stream_ = cuda::make_stream();
  cuda::OwnedEvent frames_ready_ = cuda::make_event(api::event_untimed);
  cuda::DeviceMemory batch_;
  cuda::DeviceMemory means_;

  std::vector<std::array<cuda::DeviceMemory, 3>> uploads_;  // A ring, with room for the frames of one batch.
  size_t upload_count_ = 0;
  std::array<Plane, 3> uploaded_;  // The latest of them.

  std::array<Slot, Runner::slot_count> slots_;
  Slot* latest_ = nullptr;
  Context context_;
};

class DeviceRunner final : public Runner {
 public:
  DeviceRunner(int ordinal, const Network& network, const Blob& painter)
      : pipeline_(cuda::Context::for_device(ordinal), network, painter) {}

  void start(size_t slot, std::span<const Crop> crops, Stream stream) override {
    const auto scope = pipeline_.context().enter();
    pipeline_->start(slot, crops, static_cast<api::Stream>(stream.handle));
  }

  const Outputs& wait(size_t slot) override {
    const auto scope = pipeline_.context().enter();
    return pipeline_->wait(slot);
  }

  void abandon() override {
    const auto scope = pipeline_.context().enter();
    pipeline_->drain();
  }

 private:
  cuda::InContext<Pipeline> pipeline_;
};

}  // namespace

std::unique_ptr<Runner> make_device_runner(const Network& network,
                                           const std::filesystem::path& cache_directory) {
  const std::string device = network.engine.device();
  const std::optional<int> ordinal = parse_count<int>(device.substr(device.find(':') + 1));
  if (!ordinal) throw argument_error("the engine was planned for {}, which is not here to run it", device);
  const Blob painter =
      painter_binary(network.input, cuda::target_of_device(*ordinal).sm, plan::Cache(cache_directory));
  return std::make_unique<DeviceRunner>(*ordinal, network, painter);
}

}  // namespace camshaft::video
