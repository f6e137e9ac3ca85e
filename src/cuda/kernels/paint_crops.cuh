// Fills a batch of a network's input from video frames, a thread to a pixel. `Element` is the input's type.
#include "crop_pixels.cuh"
#include "intrinsics.cuh"

using Arguments = camshaft::video::CropLaunch;

__forceinline__ void store_as(f32& element, f32 value) { element = value; }
__forceinline__ void store_as(f16& element, f32 value) { element.bits = u16(pack_halves(value, 0)); }
__forceinline__ void store_as(u8& element, f32 value) { element = u8(camshaft::video::nearest_level(value)); }

extern "C" __global__ void __launch_bounds__(kThreads) paint_crops(const __grid_constant__ Arguments args) {
  constexpr int blocks_per_crop = ceil_div(kWidth * kHeight, kThreads);
  const int crop = blockIdx.x / blocks_per_crop;
  const int pixel = blockIdx.x % blocks_per_crop * kThreads + threadIdx.x;
  if (pixel >= kWidth * kHeight) return;
  Element* const elements =
      static_cast<Element*>(args.input) + i64(crop) * kWidth * kHeight * args.canvas.channels;
  paint_pixel(args.canvas, args.crops[crop], pixel % kWidth, pixel / kWidth,
              [&](int index, f32 value) { store_as(elements[index], value); });
}
