#include "cuda/launch.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/numeric.h"

namespace camshaft::cuda {
namespace {

template <class T>
void append(std::vector<std::byte>& bytes, const T& value) {
  const auto raw = std::as_bytes(std::span(&value, 1));
  bytes.insert(bytes.end(), raw.begin(), raw.end());
}

int32_t narrow(const Dim& size, const Sizes& sizes) {
  const int64_t value = size.evaluate(sizes);
  if (!std::in_range<int32_t>(value)) {
    throw argument_error("at these sizes a kernel would have to count to {} ({}), beyond 32 bits", value,
                         size)
        .hint("split the batch, or build with --shape so that the tactics know the sizes");
  }
  return static_cast<int32_t>(value);
}

api::TensorMap encode_map(const TensorMapLayout& layout, const Sizes& sizes, api::Pointer address) {
  // Nothing is copied from an empty or repeated axis, but the driver refuses zeros.
  std::array<uint64_t, 4> extents{};
  std::array<uint64_t, 3> strides{};
  uint64_t reach = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    extents[axis] = std::max<int64_t>(layout.sizes[axis].evaluate(sizes), 1);
    if (axis == 0) continue;
    strides[axis - 1] =
        std::max<int64_t>(layout.strides[axis - 1].evaluate(sizes) * layout.element_bytes, 16);
    reach = std::max(reach, extents[axis] * strides[axis - 1]);
  }
  const auto width = static_cast<uint32_t>(layout.box_width);
  const auto rows = static_cast<uint32_t>(layout.box_rows);
  const int swizzle = static_cast<int>(
      std::bit_width(width * layout.element_bytes / 32));  // 1, 2, 3 for rows of 32, 64, 128 bytes.
  constexpr std::array types = {api::tensor_map_u8, api::tensor_map_f16, api::tensor_map_tf32};
  const int type = types.at(layout.element_bytes / 2);

  api::TensorMap map;
  if (layout.hops.empty()) {
    const std::array<uint32_t, 4> hops = {1, static_cast<uint32_t>(layout.row_hop), 1, 1};
    const std::array<uint32_t, 4> box = {width, rows * hops[1], static_cast<uint32_t>(layout.box_lines), 1};
    driver().encode_tiled(&map, type, 4, address, extents.data(), strides.data(), box.data(), hops.data(), 0,
                          swizzle, api::tensor_map_fetch_128_bytes, 0);
  } else {
    const std::array first = {narrow(layout.first_corner[0], sizes), narrow(layout.first_corner[1], sizes)};
    const std::array last = {narrow(layout.last_corner[0], sizes), narrow(layout.last_corner[1], sizes)};
    const std::array<uint32_t, 4> hops = {1, static_cast<uint32_t>(layout.hops[0]),
                                          static_cast<uint32_t>(layout.hops[1]), 1};
    driver().encode_im2col(&map, type, 4, address, extents.data(), strides.data(), first.data(), last.data(),
                           width, rows, hops.data(), 0, swizzle, api::tensor_map_fetch_128_bytes, 0);
  }
  // Drivers up to 13.1 set a flag that makes the engine read beyond small tensors.
  if (driver().version <= 13010 && reach < 128 * 1024) map.opaque[1] &= ~(uint64_t{1} << 21);
  return map;
}

}  // namespace

void Call::bind(const Launch& launch, api::Function compiled, const Sizes& sizes,
                std::span<const api::Pointer> operands) {
  function = compiled;
  blocks = narrow(launch.blocks, sizes);
  threads = launch.threads;
  shared_bytes = launch.shared_bytes;
  cluster = launch.cluster;
  arguments.clear();
  passes = blocks == 0 ? 0 : narrow(launch.passes, sizes);
  if (passes == 0) return;
  for (const TensorMapLayout& map : launch.maps)
    append(arguments, encode_map(map, sizes, operands[map.operand]));
  for (const int operand : launch.pointers) append(arguments, operands[operand]);
  for (const Dim& size : launch.wide_sizes) append(arguments, size.evaluate(sizes));
  for (const Dim& size : launch.narrow_sizes) append(arguments, narrow(size, sizes));
  const size_t end = arguments.size();
  const size_t bytes = round_up(end, launch.maps.empty() ? alignof(api::Pointer) : alignof(api::TensorMap));
  arguments.resize(bytes * passes);
  for (int32_t pass = 1; pass < passes; ++pass) {
    std::memcpy(&arguments[pass * bytes], arguments.data(), end);
    std::memcpy(&arguments[pass * bytes + end - sizeof(pass)], &pass, sizeof(pass));
  }
}

void* Call::arguments_of(int pass) const {
  return const_cast<std::byte*>(arguments.data()) + arguments.size() / passes * pass;
}

void Call::enqueue(api::Stream stream, bool overlap) const {
  for (int pass = 0; pass < passes; ++pass) enqueue_pass(pass, stream, overlap);
}

void Call::enqueue_pass(int pass, api::Stream stream, bool overlap) const {
  std::array<api::LaunchAttribute, 2> attributes;
  unsigned count = 0;
  if (overlap) attributes[count++] = {api::launch_dependent, {1}};
  if (cluster > 1) attributes[count++] = {api::launch_cluster_size, {cluster, 1, 1}};
  const api::LaunchConfig config = {{blocks, 1, 1}, {threads, 1, 1},   shared_bytes,
                                    stream,         attributes.data(), count};
  void* parameter = arguments_of(pass);
  driver().launch(&config, function, &parameter, nullptr);
}

void Call::replace_pass(int pass, api::GraphExec graph, api::GraphNode node) const {
  void* parameter = arguments_of(pass);
  const api::KernelNodeParams parameters = {.function = function,
                                            .grid = {blocks, 1, 1},
                                            .block = {threads, 1, 1},
                                            .shared_bytes = shared_bytes,
                                            .parameters = &parameter};
  driver().update_kernel_node(graph, node, &parameters);
}

}  // namespace camshaft::cuda
