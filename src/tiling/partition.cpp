#include "tiling/partition.h"

#include <algorithm>

#include "base/numeric.h"
#include "plan/consistency.h"
#include "plan/placement.h"

namespace camshaft::tiling {
namespace {

using plan::expect_consistent;
using plan::is_index;

void check_passage(const Passage& passage, const Part& part, const Partition& partition,
                   const Signature& signature) {
  using Role = plan::Buffer::Role;
  const size_t ports = passage.role == Role::input ? signature.inputs.size() : signature.outputs.size();
  const bool is_at_edge = passage.role == Role::input || passage.role == Role::output;
  const size_t count = is_at_edge ? ports : partition.held.size();
  const auto fits = [&](const Motion& motion) {
    return !motion.moves() || is_index(motion.axis, passage.type.shape.size());
  };
  expect_consistent(is_index(passage.number, count) && passage.type.rank() <= max_rank &&
                        passage.motions.size() == part.sweeps.size() &&
                        std::ranges::all_of(passage.motions, fits) &&
                        passage.slots >= (passage.is_cropped() ? 1 : 0) && passage.slots <= 2,
                    "a tile's input or output");
  plan::check_stored(passage.type.shape, signature);
}

}  // namespace

int64_t Sweep::Tiles::shift(int64_t tile) const { return std::clamp<int64_t>(tile * kept - lead, 0, cut); }

Sweep::Tiles Sweep::at(const Sizes& sizes) const {
  const int64_t whole = periods.evaluate(sizes);
  const int64_t count = std::max<int64_t>(ceil_div(whole, most_kept), 1);
  const int64_t kept = ceil_div(whole, count);
  const int64_t length = std::min(lead + kept + trail, whole);
  return {count, kept, length, whole - length, lead};
}

bool Passage::is_cropped() const { return std::ranges::any_of(motions, &Motion::moves); }

std::vector<int64_t> Part::crop_of(const Passage& passage, const Sizes& sizes) const {
  std::vector<int64_t> shape = evaluate(passage.type.shape, sizes);
  for (size_t k = 0; k < sweeps.size(); ++k) {
    const Motion& motion = passage.motions[k];
    if (motion.moves()) shape[motion.axis] -= sweeps[k].at(sizes).cut * motion.rate;
  }
  return shape;
}

ArenaMap Partition::map_arena(const Sizes& sizes) const {
  ArenaMap map = {.held = plan::place(held, sizes).offsets};
  for (int number = 0; number < std::ssize(parts); ++number) {
    const Part& part = parts[number];
    size_t end = 0;
    for (size_t k = 0; k < held.size(); ++k) {
      if (held[k].first_step <= number && number <= held[k].last_step)
        end = std::max(end, map.held[k] + held[k].bytes.evaluate(sizes));
    }
    const auto take = [&](size_t bytes) {
      const size_t start = round_up(end, plan::arena_alignment);
      end = start + bytes;
      return start;
    };
    ArenaMap::Zone& zone = map.zones.emplace_back();
    for (const std::span passages : {std::span(part.inputs), std::span(part.outputs)}) {
      for (const Passage& passage : passages) {
        std::vector<size_t>& slots = zone.slots.emplace_back(passage.slots);
        for (size_t& slot : slots)
          slot = take(product(to_shape(part.crop_of(passage, sizes))).value() * size_of(passage.type.dtype));
      }
    }
    zone.arena = take(part.arena_bytes);
    map.bytes = std::max(map.bytes, end);
  }
  return map;
}

void check_stored(const Partition& partition, const Signature& signature) {
  for (const plan::Buffer& buffer : partition.held) plan::check_stored(buffer.bytes, signature);
  for (const Part& part : partition.parts) {
    for (const Sweep& sweep : part.sweeps) {
      expect_consistent(sweep.most_kept > 0 && sweep.lead >= 0 && sweep.trail >= 0, "the size of a tile");
      plan::check_stored(sweep.periods, signature);
    }
    for (const Passage& passage : part.inputs) check_passage(passage, part, partition, signature);
    for (const Passage& passage : part.outputs) check_passage(passage, part, partition, signature);
  }
}

}  // namespace camshaft::tiling
