#include "base/element.h"
#include "cpu/threads.h"
#include "video/runner.h"

namespace camshaft::video {
namespace {

class HostRunner final : public Runner {
 public:
  HostRunner(const Network& network, int threads)
      : input_(network.input),
        threads_(threads),
        ports_(network.engine.outputs()),
        context_(network.engine.create_context()),
        batch_(input_.dtype, input_.shape(input_.batch)) {
    if (!input_.means.empty()) input_.canvas.means = input_.means.data();
  }

  void start(size_t slot, std::span<const Crop> crops, Stream /*stream*/) override {
    for (size_t k = 0; k < crops.size(); ++k) paint(crops[k], batch_.data() + k * input_.crop_bytes());
    const Tensors outputs = context_.run(
        {{input_.name, Tensor::borrow(input_.dtype, input_.run_shape(crops.size()), batch_.data())}});
    slots_.at(slot).clear();
    for (const Port& port : ports_) slots_[slot].push_back(outputs.at(port.name));
  }

  const Outputs& wait(size_t slot) override { return slots_.at(slot); }
  void abandon() override {}

 private:
  void paint(const Crop& crop, std::byte* elements) const {
    if (crop.frame.memory == Memory::device) {
      throw argument_error("a frame is in device memory, but the engine runs on the CPU")
          .hint("give host memory, or choose the device cuda");
    }
    const CropPixels pixels = crop.pixels(crop.frame.planes);
    if (input_.dtype == DType::f32) {
      paint_rows(pixels, [=](int index, float value) { reinterpret_cast<float*>(elements)[index] = value; });
    } else if (input_.dtype == DType::f16) {
      paint_rows(pixels, [=](int index, float value) {
        reinterpret_cast<Half*>(elements)[index] = Half::from(value);
      });
    } else {
      paint_rows(pixels, [=](int index, float value) {
        elements[index] = static_cast<std::byte>(nearest_level(value));
      });
    }
  }

  template <class Store>
  void paint_rows(const CropPixels& shared, const Store& store) const {
    constexpr double cycles_per_pixel = 30;
    const int threads =
        cpu::threads_worth_waking(threads_, cycles_per_pixel * input_.canvas.width * input_.canvas.height);
    cpu::share_out(threads, input_.canvas.height, [&](cpu::Range rows, int /*thread*/) {
      // Copies that no store can alias stay in registers.
      const Canvas canvas = input_.canvas;
      const CropPixels pixels = shared;
      for (auto y = static_cast<int>(rows.begin); y < rows.end; ++y) {
        for (int x = 0; x < canvas.width; ++x) paint_pixel(canvas, pixels, x, y, store);
      }
    });
  }

  NetworkInput input_;
  int threads_;
  std::vector<Port> ports_;
  Context context_;
  Tensor batch_;
  std::array<Outputs, slot_count> slots_;
};

}  // namespace

std::unique_ptr<Runner> make_host_runner(const Network& network, int threads) {
  return std::make_unique<HostRunner>(network, threads);
}

}  // namespace camshaft::video
