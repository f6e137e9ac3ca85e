// Asynchronous copies, and the barriers that they report to. A copy poisons its destination when it is issued
// and fills it when it is waited for, so both reading too early and overwriting too early show.
#include <algorithm>
#include <bit>
#include <cstring>

#include "grid.h"
#include "tensor_map.h"

namespace standin {
namespace {

constexpr int barrier_limit = 1 << 20;

bool is_aligned(const void* pointer, uintptr_t alignment) {
  return reinterpret_cast<uintptr_t>(pointer) % alignment == 0;
}

std::array<char, 16> read_chunk(const void* shared, const void* global, int bytes) {
  checked_shared_address(shared, 16, 16);
  trap_unless(bytes >= 0 && bytes <= 16, "cp.async reads from 0 to 16 bytes");
  trap_unless(bytes == 0 || is_aligned(global, 16), "the source of cp.async is misaligned");
  std::array<char, 16> chunk{};
  std::copy_n(static_cast<const char*>(global), bytes, chunk.data());
  return chunk;
}

MemoryBarrier& barrier_in(Block& block, const void* place) {
  const auto found = block.barriers.find(checked_shared_address(place, 8, 8));
  trap_unless(found != block.barriers.end(), "an mbarrier was used before it was initialised");
  return found->second;
}

MemoryBarrier& own_barrier(const void* place) { return barrier_in(*this_thread().block, place); }

bool end_phase_if_complete(MemoryBarrier& barrier) {
  if (barrier.missing > 0 || barrier.expected_bytes != 0) return false;
  barrier.missing = barrier.arrivals;
  barrier.parity ^= 1;
  return true;
}

/// Lands copies, oldest first, until the phase ends.
void land_copies(MemoryBarrier& barrier) {
  auto next = barrier.in_flight.begin();
  bool ended = false;
  for (; next != barrier.in_flight.end() && !ended; ++next) {
    std::ranges::copy(next->bytes, next->to);
    barrier.expected_bytes -= static_cast<int>(next->bytes.size());
    ended = end_phase_if_complete(barrier);
  }
  barrier.in_flight.erase(barrier.in_flight.begin(), next);
  if (ended) wake(barrier.sleepers);
}

void deliver(char* to, std::vector<char> bytes, MemoryBarrier& barrier) {
  std::memset(to, poison, bytes.size());
  barrier.in_flight.push_back({to, std::move(bytes)});
  if (!barrier.sleepers.empty()) land_copies(barrier);
}

using Place = std::array<int64_t, 4>;

MapFields open_map(const void* opaque, MapFields::Mode mode, const int* start) {
  MapFields map{};
  std::memcpy(&map, opaque, sizeof map);
  trap_unless(map.mode == mode && map.rank == 4, "the tensor map was not encoded for this kind of copy");
  trap_unless(start[0] * map.element_bytes % 16 == 0, "a tensor copy starts at a misaligned element");
  return map;
}

/// Reads one row of a box. What lies outside the tensor stays zero.
void read_row(const MapFields& map, const Place& place, char* row) {
  auto offset = static_cast<int64_t>(map.address);
  for (int axis = 1; axis < 4; ++axis) {
    if (place[axis] < 0 || place[axis] >= map.sizes[axis]) return;
    offset += place[axis] * map.strides[axis - 1];
  }
  const int64_t first = std::max<int64_t>(place[0], 0);
  const int64_t end = std::min(place[0] + map.box[0], map.sizes[0]);
  if (first >= end) return;
  std::memcpy(row + (first - place[0]) * map.element_bytes,
              std::bit_cast<const char*>(offset + first * map.element_bytes),
              (end - first) * map.element_bytes);
}

void round_to_tf32(std::vector<char>& floats) {
  for (size_t i = 0; i < floats.size(); i += 4) {
    uint32_t bits = 0;
    std::memcpy(&bits, &floats[i], 4);
    if ((bits & 0x7fffffff) < 0x7f800000) bits = (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffU;
    std::memcpy(&floats[i], &bits, 4);
  }
}

/// Copies `rows` rows, for each of which `next_place` says where it starts.
template <class NextPlace>
void copy_rows(void* shared, const MapFields& map, size_t rows, void* barrier, NextPlace next_place) {
  const size_t row_bytes = size_t{map.box[0]} * map.element_bytes;
  const unsigned address = checked_shared_address(shared, rows * row_bytes, 128);
  MemoryBarrier& target = own_barrier(barrier);
  std::vector<char> plain(rows * row_bytes);
  for (size_t row = 0; row < rows; ++row) read_row(map, next_place(), &plain[row * row_bytes]);
  if (map.rounds_to_tf32) round_to_tf32(plain);
  std::vector<char> swizzled(plain.size());
  for (unsigned offset = 0; offset < plain.size(); offset += 16)
    std::memcpy(&swizzled[swizzle(address + offset, map.swizzle_bytes) - address], &plain[offset], 16);
  deliver(static_cast<char*>(shared), std::move(swizzled), target);
}

}  // namespace

void copy_at_once(void* shared, const void* global, int bytes) {
  std::ranges::copy(read_chunk(shared, global, bytes), static_cast<char*>(shared));
}

void copy_async(void* shared, const void* global, int bytes) {
  Queue<AsyncCopy>& copies = this_thread().copies;
  copies.items.push_back({copies.committed, shared, read_chunk(shared, global, bytes)});
  std::memset(shared, poison, 16);
}

void commit_copies() { ++this_thread().copies.committed; }

void wait_for_copies(int pending) {
  Queue<AsyncCopy>& copies = this_thread().copies;
  const size_t due = copies.due(pending);
  for (size_t i = 0; i < due; ++i)
    std::ranges::copy(copies.items[i].bytes, static_cast<char*>(copies.items[i].to));
  copies.drop(due);
}

void init_barrier(void* barrier, int arrivals) {
  trap_unless(arrivals > 0 && arrivals < barrier_limit, "an mbarrier's count is out of range");
  this_thread().block->barriers[checked_shared_address(barrier, 8, 8)] = {arrivals, arrivals};
}

void arrive(void* barrier, int expected_bytes) {
  MemoryBarrier& state = own_barrier(barrier);
  trap_unless(state.missing > 0, "an mbarrier got more arrivals than its phase takes");
  state.expected_bytes += expected_bytes;
  trap_unless(expected_bytes >= 0 && state.expected_bytes < barrier_limit,
              "an mbarrier expects too many bytes");
  --state.missing;
  if (end_phase_if_complete(state)) give_way_to(state.sleepers);
}

void wait(void* barrier, int parity) {
  trap_unless(parity == 0 || parity == 1, "a parity is 0 or 1");
  MemoryBarrier& state = own_barrier(barrier);
  if (state.parity == parity) land_copies(state);
  while (state.parity == parity) sleep_among(state.sleepers, "an mbarrier");
}

void check_bulk(const void* global, int bytes) {
  trap_unless(is_aligned(global, 16) && bytes >= 0 && bytes % 16 == 0,
              "a bulk copy's source and size must be multiples of 16");
}

void copy_bulk(void* shared, const void* global, int bytes, void* barrier) {
  check_bulk(global, bytes);
  checked_shared_address(shared, bytes, 16);
  MemoryBarrier& target = own_barrier(barrier);
  const auto* const from = static_cast<const char*>(global);
  deliver(static_cast<char*>(shared), {from, from + bytes}, target);
}

void copy_box(void* shared, const void* map, const int* start, void* barrier) {
  const MapFields fields = open_map(map, MapFields::Mode::tiled, start);
  const auto count = [&](int axis) -> int64_t { return (fields.box[axis] - 1) / fields.hops[axis] + 1; };
  int64_t row = 0;
  copy_rows(shared, fields, count(1) * count(2) * count(3), barrier, [&] {
    Place place = {start[0]};
    int64_t rest = row++;
    for (int axis = 1; axis < 4; rest /= count(axis++))
      place[axis] = start[axis] + rest % count(axis) * fields.hops[axis];
    return place;
  });
}

void copy_patches(void* shared, const void* map, const int* start, int tap_x, int tap_y, void* barrier) {
  const MapFields fields = open_map(map, MapFields::Mode::im2col, start);
  const auto first = [&](int axis) { return fields.lower[axis - 1]; };
  const auto end = [&](int axis) { return fields.sizes[axis] + fields.upper[axis - 1]; };
  for (const int axis : {1, 2})
    trap_unless(start[axis] >= first(axis) && start[axis] < end(axis),
                "an im2col copy starts outside its corners");
  trap_unless(tap_x < 256 && tap_y < 256, "an im2col offset is beyond 255");

  Place corner = {start[0], start[1], start[2], start[3]};
  copy_rows(shared, fields, fields.box[1], barrier, [&] {
    const Place place = {corner[0], corner[1] + tap_x, corner[2] + tap_y, corner[3]};
    for (int axis = 1; axis < 4; ++axis) {
      corner[axis] += fields.hops[axis];
      if (axis == 3 || corner[axis] < end(axis)) break;
      corner[axis] = first(axis);
    }
    return place;
  });
}

void send(int block, void* place, const void* sixteen_bytes, void* barrier) {
  Block& receiver = block_in_cluster(block);
  trap_unless(receiver.gate.living > 0, "it wrote to a block that has exited");
  char* const to = receiver.shared + (checked_shared_address(place, 16, 16) - Block::first_address);
  MemoryBarrier& target = barrier_in(receiver, barrier);
  const auto* const from = static_cast<const char*>(sixteen_bytes);
  deliver(to, {from, from + 16}, target);
}

}  // namespace standin
