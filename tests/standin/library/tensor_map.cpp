// Encoding tensor maps, within the limits that cuda.h documents.
#include "tensor_map.h"

#include <bit>
#include <cstring>

#include "objects.h"

namespace standin {
namespace {

static_assert(sizeof(MapFields) <= sizeof(api::TensorMap));

constexpr std::array<uint8_t, 13> bytes_of_type = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

/// The parameters that both modes take.
struct MapRequest {
  int type;
  uint32_t rank;
  api::Pointer address;
  const uint64_t* sizes;
  const uint64_t* strides;
  const uint32_t* hops;
  int interleave;
  int swizzle;
  int promotion;
  int fill;
};

MapFields common_fields(const MapRequest& request, MapFields::Mode mode) {
  require(device_sm() >= 90, "tensor maps need sm_90", Status::not_supported);
  require(request.interleave == 0 && request.fill == 0, "the stand-in lacks interleaving and NaN fill",
          Status::not_supported);
  require(static_cast<size_t>(request.type) < bytes_of_type.size(), "the element type is unknown");
  require(request.swizzle >= 0 && request.swizzle <= 3, "the swizzle is unknown");
  require(request.promotion >= 0 && request.promotion <= 3, "the L2 promotion is unknown");
  require(request.rank >= 1 && request.rank <= 5, "the rank must be from 1 to 5");
  require(request.address != 0 && request.address % 16 == 0, "the tensor's address must be a multiple of 16");
  MapFields map = {.address = request.address,
                   .rank = static_cast<uint8_t>(request.rank),
                   .element_bytes = bytes_of_type[request.type],
                   .swizzle_bytes = static_cast<uint8_t>(16 << request.swizzle),
                   .rounds_to_tf32 = request.type == api::tensor_map_tf32,
                   .mode = mode};
  for (uint32_t axis = 0; axis < request.rank; ++axis) {
    require(request.sizes[axis] > 0 && request.sizes[axis] <= 1ULL << 32, "a size must be from 1 to 2^32");
    require(request.hops[axis] > 0 && request.hops[axis] <= 8, "an element stride must be from 1 to 8");
    map.sizes[axis] = static_cast<int64_t>(request.sizes[axis]);
    map.hops[axis] = request.hops[axis];
    if (axis == 0) continue;
    const uint64_t stride = request.strides[axis - 1];
    require(stride % 16 == 0 && stride < 1ULL << 40, "a stride must be a multiple of 16, below 2^40");
    map.strides[axis - 1] = static_cast<int64_t>(stride);
  }
  return map;
}

void store(const MapFields& map, api::TensorMap* opaque) {
  const int row_bytes = map.box[0] * map.element_bytes;
  require(row_bytes % 16 == 0, "a row of the box must be a multiple of 16 bytes");
  if (map.swizzle_bytes > 16) {
    require(row_bytes <= map.swizzle_bytes, "a row of the box must fit the swizzle");
    require(row_bytes == map.swizzle_bytes, "the stand-in lacks rows narrower than their swizzle",
            Status::not_supported);
  }
  require(std::bit_cast<uintptr_t>(opaque) % 64 == 0, "the map's address must be a multiple of 64");
  *opaque = {};
  // Padding must not differ between equal maps.
  std::memcpy(opaque->opaque.data(), &map, offsetof(MapFields, mode) + sizeof map.mode);
}

}  // namespace

extern "C" {

api::Result cuTensorMapEncodeTiled(api::TensorMap* opaque, int type, uint32_t rank, api::Pointer address,
                                   const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                                   const uint32_t* hops, int interleave, int swizzle, int promotion,
                                   int fill) {
  return serve_in_context([&] {
    MapFields map =
        common_fields({type, rank, address, sizes, strides, hops, interleave, swizzle, promotion, fill},
                      MapFields::Mode::tiled);
    for (uint32_t axis = 0; axis < rank; ++axis) {
      require(box[axis] > 0 && box[axis] <= 256, "a side of the box must be from 1 to 256");
      map.box[axis] = box[axis];
    }
    store(map, opaque);
  });
}

api::Result cuTensorMapEncodeIm2col(api::TensorMap* opaque, int type, uint32_t rank, api::Pointer address,
                                    const uint64_t* sizes, const uint64_t* strides, const int* lower,
                                    const int* upper, uint32_t channels, uint32_t pixels,
                                    const uint32_t* hops, int interleave, int swizzle, int promotion,
                                    int fill) {
  return serve_in_context([&] {
    MapFields map =
        common_fields({type, rank, address, sizes, strides, hops, interleave, swizzle, promotion, fill},
                      MapFields::Mode::im2col);
    require(rank >= 3, "the rank must be from 3 to 5");
    require(channels > 0 && channels <= 256, "a pixel must have from 1 to 256 channels");
    require(pixels > 0 && pixels <= 1024, "a column must have from 1 to 1024 pixels");
    map.box = {static_cast<uint16_t>(channels), static_cast<uint16_t>(pixels)};
    const int limit = 1 << (16 / (rank - 2) - 1);  // The corner's coordinates share 16 bits.
    for (uint32_t i = 0; i + 2 < rank; ++i) {
      for (const int corner : {lower[i], upper[i]})
        require(corner >= -limit && corner < limit, "a corner is too far");
      require(lower[i] < map.sizes[i + 1] + upper[i], "the corners enclose nothing");
      map.lower[i] = static_cast<int16_t>(lower[i]);
      map.upper[i] = static_cast<int16_t>(upper[i]);
    }
    store(map, opaque);
  });
}

}  // extern "C"
}  // namespace standin
