#include "cuda/conveyor.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/parallel.h"

namespace camshaft::cuda {
namespace {

using plan::BoxCopy;

api::Copy3d::Side driver_side(const BoxCopy& box, const BoxCopy::Side& side) {
  api::Copy3d::Side described = {.memory = api::memory_on_host, .host = side.data};
  if (side.memory == Memory::device)
    described = {.memory = api::memory_on_device, .device = reinterpret_cast<api::Pointer>(side.data)};
  described.row_bytes = side.strides[box.rank - 2];
  described.rows_per_plane = box.rank == 3 ? side.strides[0] / side.strides[1] : box.extents[0];
  return described;
}

void copy_run(const BoxCopy& run, api::Stream stream) {
  const auto to = reinterpret_cast<api::Pointer>(run.to.data);
  const auto from = reinterpret_cast<api::Pointer>(run.from.data);
  if (run.from.memory == Memory::host) {
    driver().upload(to, run.from.data, run.bytes(), stream);
  } else if (run.to.memory == Memory::host) {
    driver().download(run.to.data, from, run.bytes(), stream);
  } else {
    driver().copy(to, from, run.bytes(), stream);
  }
}

/// One call of the driver takes three axes, and rows that lie less than 2 GiB apart.
void copy_by_driver(const BoxCopy& copy, api::Stream stream) {
  const BoxCopy box = copy.simplified();
  const int row_axis = box.rank - 2;
  if (box.rank == 1) {
    copy_run(box, stream);
  } else if (box.rank > 3 || std::max(box.from.strides[row_axis], box.to.strides[row_axis]) >
                                 std::numeric_limits<int32_t>::max()) {
    for (int64_t k = 0; k < box.extents[0]; ++k) copy_by_driver(box.slice(0, k, 1), stream);
  } else {
    const api::Copy3d described = {.from = driver_side(box, box.from),
                                   .to = driver_side(box, box.to),
                                   .width = static_cast<size_t>(box.extents[row_axis + 1]),
                                   .rows = static_cast<size_t>(box.extents[row_axis]),
                                   .planes = static_cast<size_t>(box.rank == 3 ? box.extents[0] : 1)};
    driver().copy_3d(&described, stream);
  }
}

/// Cuts a box, from `axis` inwards, into pieces of at most `most_bytes`.
template <class Visit>
void for_each_piece(const BoxCopy& box, int axis, int64_t most_bytes, const Visit& visit) {
  const int64_t extent = box.extents[axis];
  const int64_t together = most_bytes / (box.bytes() / extent);
  for (int64_t first = 0; first < extent; first += std::max<int64_t>(together, 1)) {
    if (together == 0) {
      for_each_piece(box.slice(axis, first, 1), axis + 1, most_bytes, visit);
    } else {
      visit(box.slice(axis, first, std::min(together, extent - first)));
    }
  }
}

/// Two trays of pinned memory take turns: the host fills or empties one while the other is on the bus.
class Belt {
 public:
  explicit Belt(size_t staging_bytes) : tray_bytes_(std::max<size_t>(staging_bytes / 2, 1)) {}
  Belt(const Belt&) = delete;
  Belt& operator=(const Belt&) = delete;
  ~Belt() { driver().wait_for_stream.unchecked(stream_.get()); }

  void meet(api::Stream other) const {
    driver().record_event(copied_.get(), stream_.get());
    driver().record_event(computed_.get(), other);
    driver().order_after_event(other, copied_.get(), 0);
    driver().order_after_event(stream_.get(), computed_.get(), 0);
  }

  void copy(const BoxCopy& box) {
    if (box.bytes() == 0) return;
    if (box.from.memory == Memory::host) {
      upload(box);
    } else if (box.to.memory == Memory::host) {
      download(box);
    } else {
      copy_by_driver(box, stream_.get());
    }
  }

 private:
  struct Tray {
    PinnedMemory memory;
    OwnedEvent crossed = make_event(api::event_untimed);
  };

  /// More than a few threads gain nothing on the memory's bandwidth.
  static constexpr int most_threads = 8;

  Tray& next_tray() {
    Tray& tray = trays_[turn_++ % trays_.size()];
    tray.memory.reserve(tray_bytes_);
    return tray;
  }

  void cross(const BoxCopy& box, const Tray& tray) const {
    copy_by_driver(box, stream_.get());
    driver().record_event(tray.crossed.get(), stream_.get());
  }

  void handle(const BoxCopy& box, const Tray& tray) const {
    driver().wait_for_event(tray.crossed.get());
    plan::copy_on_host(box, threads_);
  }

  /// A piece's way to a tray, and its way from there.
  static std::pair<BoxCopy, BoxCopy> legs_of(const BoxCopy& piece, const Tray& tray) {
    std::pair legs = {piece, piece};
    legs.first.to = legs.second.from = piece.packed_at(tray.memory.get(), Memory::host);
    return legs;
  }

  void upload(const BoxCopy& box) {
    for_each_piece(box.simplified(), 0, static_cast<int64_t>(tray_bytes_), [&](const BoxCopy& piece) {
      const Tray& tray = next_tray();
      const auto [filling, crossing] = legs_of(piece, tray);
      handle(filling, tray);
      cross(crossing, tray);
    });
  }

  void download(const BoxCopy& box) {
    const Tray* full = nullptr;
    BoxCopy due;
    for_each_piece(box.simplified(), 0, static_cast<int64_t>(tray_bytes_), [&](const BoxCopy& piece) {
      const Tray& tray = next_tray();
      const auto [crossing, emptying] = legs_of(piece, tray);
      cross(crossing, tray);
      if (full != nullptr) handle(due, *full);
      full = &tray;
      due = emptying;
    });
    if (full != nullptr) handle(due, *full);
  }

  size_t tray_bytes_;
  int threads_ = std::min(available_cores(), most_threads);
  OwnedStream stream_ = make_stream();
  OwnedEvent copied_ = make_event(api::event_untimed);
  OwnedEvent computed_ = make_event(api::event_untimed);
  std::array<Tray, 2> trays_;
  size_t turn_ = 0;
};

class DeviceConveyor final : public plan::Conveyor {
 public:
  DeviceConveyor(const Context& context, size_t staging_bytes) : belt_(context, staging_bytes) {}

  void meet(Stream stream) override {
    const auto scope = belt_.context().enter();
    belt_->meet(static_cast<api::Stream>(stream.handle));
  }

  void copy(const BoxCopy& copy) override {
    ensure(copy.from.memory == Memory::device || copy.to.memory == Memory::device,
           "a copy within the host was given to the GPU");
    const auto scope = belt_.context().enter();
    belt_->copy(copy);
  }

 private:
  InContext<Belt> belt_;
};

}  // namespace

std::unique_ptr<plan::Conveyor> make_conveyor(const Context& context, size_t staging_bytes) {
  return std::make_unique<DeviceConveyor>(context, staging_bytes);
}

}  // namespace camshaft::cuda
