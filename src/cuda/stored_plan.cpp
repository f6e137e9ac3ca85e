#include "cuda/stored_plan.h"

#include "plan/consistency.h"

namespace camshaft::cuda {
namespace {

using plan::check_stored;
using plan::expect_consistent;
using plan::is_index;

void check_tensor_map(const TensorMapLayout& map, const Signature& signature) {
  const size_t window_axes = map.hops.empty() ? 0 : 2;
  expect_consistent(map.sizes.size() == 4 && map.strides.size() == 3 && map.hops.size() == window_axes &&
                        map.first_corner.size() == window_axes && map.last_corner.size() == window_axes &&
                        (map.element_bytes == 1 || map.element_bytes == 2 || map.element_bytes == 4),
                    "a tensor map");
  for (const Shape& sizes : {map.sizes, map.strides, map.first_corner, map.last_corner})
    check_stored(sizes, signature);
}

void check_step(const PlanData::Step& step, const PlanData& data) {
  const Signature& signature = data.outline.signature;
  const Launch& launch = step.launch;
  expect_consistent(is_index(step.binary, data.binaries.size()), "a step's kernel");
  for (const plan::Place& place : step.operands) {
    expect_consistent(place.buffer < std::ssize(data.outline.buffers), "an operand");
    check_stored(place.offset, signature);
  }
  for (const int operand : launch.pointers)
    expect_consistent(is_index(operand, step.operands.size()), "a kernel's argument");
  for (const TensorMapLayout& map : launch.maps) {
    expect_consistent(is_index(map.operand, step.operands.size()), "a kernel's argument");
    check_tensor_map(map, signature);
  }
  expect_consistent(launch.passes == 1 || !launch.narrow_sizes.empty(), "a count of passes");
  for (const Shape& sizes : {launch.wide_sizes, launch.narrow_sizes, Shape{launch.blocks, launch.passes}})
    check_stored(sizes, signature);
}

}  // namespace

PlanData read_plan_data(ByteReader& reader) {
  PlanData data;
  reader(data);
  check_stored(data.outline, data.steps.size());
  for (const PlanData::Step& step : data.steps) check_step(step, data);
  return data;
}

}  // namespace camshaft::cuda
