#include "cuda/tactics/plane.h"

namespace camshaft::cuda {

bool can_count_to(const Problem& problem, const Dim& count) {
  const bool bounded = count.range().most != Interval::unbounded;
  return fits_int(bounded ? count : problem.at_usual(count));
}

std::variant<Plane, plan::Decline> Plane::of(const Problem& problem, const ops::Window& window) {
  if (window.size() > 2) return decline("has {} spatial axes, and takes at most 2", window.size());
  const Operand& input = problem.inputs[0];
  const Shape places = ops::windowed_shape(window, input.type, 1);
  Plane plane = {.images = input.shape()[0],
                 .in_width = input.shape().back(),
                 .out_width = places.back(),
                 .x = window.back(),
                 .image_stride = input.strides[0],
                 .x_stride = input.strides.back(),
                 .channel_stride = input.strides[1]};
  if (window.size() == 2) {
    plane.in_height = input.shape()[2];
    plane.out_height = places[2];
    plane.y = window[0];
    plane.y_stride = input.strides[2];
  }
  if (!can_count_to(problem, plane.pixels()) || !can_count_to(problem, plane.in_height * plane.in_width))
    return decline("has more pixels than 32 bits can count");
  return plane;
}

void Plane::write(KernelWriter& writer) const {
  for (const auto& [name, axis] : {std::pair('Y', y), std::pair('X', x)}) {
    writer.constant(fmt::format("kTaps{}", name), axis.size);
    writer.constant(fmt::format("kStride{}", name), axis.stride);
    writer.constant(fmt::format("kDilation{}", name), axis.dilation);
  }
  writer.size("pixels", pixels());  // So that a launch refuses open sizes at which their numbers would wrap.
  writer.size("pad_top", y.pad_before);
  writer.size("pad_left", x.pad_before);
  writer.size("in_height", in_height);
  writer.size("in_width", in_width);
  writer.size("out_height", out_height);
  writer.size("out_width", out_width);
  writer.stride("image_stride", image_stride);
  writer.stride("y_stride", y_stride);
  writer.stride("x_stride", x_stride);
  writer.stride("channel_stride", channel_stride);
}

}  // namespace camshaft::cuda
