#include "tiling/part_runner.h"

#include <algorithm>

namespace camshaft::tiling {

PartRunner::PartRunner(const Part& part, std::unique_ptr<plan::Runner> runner, plan::Transport& transport,
                       plan::Conveyor& conveyor)
    : part_(part),
      runner_(std::move(runner)),
      transport_(transport),
      conveyor_(conveyor),
      sweeps_(part.sweeps.size()) {
  for (const Passage& passage : part.inputs) lanes_.push_back({&passage, true});
  for (const Passage& passage : part.outputs) lanes_.push_back({&passage, false});
  run_.inputs.resize(part.inputs.size());
  run_.outputs.resize(part.outputs.size());
}

void PartRunner::enqueue(const plan::Run& run, const Arena& arena, const ArenaMap::Zone& zone, Stream stream,
                         int64_t most_tiles) {
  tile_count_ = 1;
  for (size_t k = 0; k < sweeps_.size(); ++k) {
    sweeps_[k] = part_.sweeps[k].at(run.sizes);
    tile_count_ *= sweeps_[k].count;
  }
  run_.sizes.assign(run.sizes.begin(), run.sizes.end());
  run_.sizes.resize(run.sizes.size() + 2 * sweeps_.size());
  run_.arena = {arena.start + zone.arena, part_.arena_bytes, arena.memory};
  run_.continues = run.continues;
  run_.find_output = [this, &run](size_t port, const Sizes& sizes) {
    return run.find_output(part_.outputs[port].number, sizes);
  };
  for (size_t k = 0; k < lanes_.size(); ++k) open(lanes_[k], run, arena, zone.slots[k]);

  // The host is about to read what the stream may still be writing.
  const auto is_uploaded = [&](const Lane& lane) {
    return lane.is_input && lane.first_crop.from.memory != arena.memory;
  };
  if (std::ranges::any_of(lanes_, is_uploaded)) transport_.wait(stream);

  // With two slots, a tile's kernels run while the one before leaves and the next arrives.
  const int64_t lag =
      std::ranges::any_of(lanes_, [](const Lane& lane) { return lane.slots.size() > 1; }) ? 1 : 0;
  const int64_t end = std::min(tile_count_, most_tiles);
  const auto exists = [&](int64_t tile) { return tile >= 0 && tile < end; };
  for (int64_t tile = -1; tile < end + lag; ++tile) {
    conveyor_.meet(stream);
    if (exists(tile)) compute(tile, stream);
    if (lag == 0) conveyor_.meet(stream);
    if (exists(tile - lag)) deliver(tile - lag);
    if (exists(tile + 1)) fetch(tile + 1);
  }
  conveyor_.meet(stream);
}

std::vector<double> PartRunner::profile() {
  std::vector<double> times = runner_->profile(run_);
  for (double& time : times) time *= static_cast<double>(tile_count_);
  return times;
}

void PartRunner::open(Lane& lane, const plan::Run& run, const Arena& arena,
                      std::span<const size_t> slots) const {
  using Role = plan::Buffer::Role;
  const Passage& passage = *lane.passage;
  const plan::Binding tensor =
      passage.role == Role::activation
          ? plan::Binding{.data = arena.start + arena.held[passage.number], .memory = arena.memory}
          : (passage.role == Role::input ? run.inputs : run.outputs)[passage.number];

  plan::BoxCopy& crop = lane.first_crop;
  crop.rank = passage.type.rank() + 1;
  for (int axis = 0; axis < passage.type.rank(); ++axis)
    crop.extents[axis] = passage.type.shape[axis].evaluate(run.sizes);
  crop.extents[crop.rank - 1] = static_cast<int64_t>(size_of(passage.type.dtype));
  lane.whole = crop.extents;
  crop.from = crop.packed_at(static_cast<std::byte*>(tensor.data), tensor.memory);
  for (size_t k = 0; k < sweeps_.size(); ++k) {
    if (const Motion& motion = passage.motions[k]; motion.moves())
      crop.extents[motion.axis] -= sweeps_[k].cut * motion.rate;
  }
  crop.to = crop.packed_at(nullptr, arena.memory);

  lane.slots.clear();
  const bool is_in_reach =
      tensor.memory == arena.memory && reinterpret_cast<uintptr_t>(tensor.data) % plan::buffer_alignment == 0;
  if (is_in_reach && !passage.is_cropped()) return;
  for (const size_t offset : slots) lane.slots.push_back(arena.start + offset);
}

int64_t PartRunner::place_of(int64_t tile, size_t sweep) const {
  for (size_t inner = sweep + 1; inner < sweeps_.size(); ++inner) tile /= sweeps_[inner].count;
  return tile % sweeps_[sweep].count;
}

plan::BoxCopy PartRunner::crop_of(const Lane& lane, int64_t tile) const {
  plan::BoxCopy crop = lane.first_crop;
  crop.to.data = lane.slots[tile % lane.slots.size()];
  for (size_t k = 0; k < sweeps_.size(); ++k) {
    if (const Motion& motion = lane.passage->motions[k]; motion.moves())
      crop.from.data += sweeps_[k].shift(place_of(tile, k)) * motion.rate * crop.from.strides[motion.axis];
  }
  return crop;
}

void PartRunner::fetch(int64_t tile) {
  for (const Lane& lane : lanes_) {
    if (lane.is_input && !lane.slots.empty() && (lane.passage->is_cropped() || tile == 0))
      conveyor_.copy(crop_of(lane, tile));
  }
}

void PartRunner::compute(int64_t tile, Stream stream) {
  for (size_t k = 0; k < lanes_.size(); ++k) {
    const Lane& lane = lanes_[k];
    const plan::BoxCopy::Side side = lane.slots.empty() ? lane.first_crop.from : crop_of(lane, tile).to;
    (lane.is_input ? run_.inputs[k] : run_.outputs[k - run_.inputs.size()]) = {
        side.data, static_cast<size_t>(lane.first_crop.bytes()), side.memory};
  }
  const std::span symbols = std::span(run_.sizes).last(2 * sweeps_.size());
  for (size_t k = 0; k < sweeps_.size(); ++k) {
    symbols[2 * k] = sweeps_[k].shift(place_of(tile, k));
    symbols[2 * k + 1] = sweeps_[k].length;
  }
  runner_->enqueue(run_, stream);
}

void PartRunner::deliver(int64_t tile) {
  for (const Lane& lane : lanes_) {
    if (lane.is_input || lane.slots.empty() || (!lane.passage->is_cropped() && tile + 1 < tile_count_))
      continue;
    plan::BoxCopy kept = crop_of(lane, tile);
    std::swap(kept.from, kept.to);
    for (size_t k = 0; k < sweeps_.size(); ++k) {
      const auto [axis, rate] = lane.passage->motions[k];
      if (rate == 0) continue;
      const int64_t place = place_of(tile, k);
      const int64_t first = std::min(place * sweeps_[k].kept * rate, lane.whole[axis]);
      const int64_t count = std::min(sweeps_[k].kept * rate, lane.whole[axis] - first);
      kept = kept.slice(axis, first - sweeps_[k].shift(place) * rate, count);
    }
    conveyor_.copy(kept);
  }
}

}  // namespace camshaft::tiling
