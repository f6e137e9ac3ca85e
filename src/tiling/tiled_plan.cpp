#include "tiling/tiled_plan.h"

#include <algorithm>

#include "base/clock.h"
#include "plan/stages.h"
#include "tiling/part_runner.h"

namespace camshaft::tiling {
namespace {

using Plans = std::vector<std::shared_ptr<const plan::Plan>>;

class TiledRunner final : public plan::Runner {
 public:
  TiledRunner(std::shared_ptr<const Partition> partition, const Plans& plans, const plan::Backend& backend)
      : partition_(std::move(partition)),
        transport_(backend.make_transport()),
        conveyor_(transport_->make_conveyor(partition_->pinned_bytes)) {
    for (size_t k = 0; k < plans.size(); ++k)
      parts_.emplace_back(partition_->parts[k], plans[k]->make_runner(), *transport_, *conveyor_);
  }

  void enqueue(const plan::Run& run, Stream stream) override {
    const Arena arena = begin(run, stream);
    for (size_t k = 0; k < parts_.size(); ++k) parts_[k].enqueue(run, arena, map_.zones[k], stream);
    transport_->end(stream);
  }

  void synchronize() override {
    transport_->synchronize();
    for (PartRunner& part : parts_) part.synchronize();
  }

  void run(const plan::Run& run) override {
    enqueue(run, transport_->own_stream());
    synchronize();
  }

  /// There is no room to keep host inputs on the device, so their copies count.
  double time(const plan::Run& run, int repeats) override {
    const double total = milliseconds_of([&] {
      for (int i = 0; i < repeats; ++i) enqueue(run, transport_->own_stream());
      synchronize();
    });
    return total / repeats;
  }

  std::vector<double> profile(const plan::Run& run) override {
    const Stream stream = transport_->own_stream();
    const Arena arena = begin(run, stream);
    std::vector<double> times;
    for (size_t k = 0; k < parts_.size(); ++k) {
      // Each part leaves real data for the next, which the last need not.
      parts_[k].enqueue(run, arena, map_.zones[k], stream, k + 1 < parts_.size() ? Interval::unbounded : 1);
      transport_->wait(stream);
      std::ranges::copy(parts_[k].profile(), std::back_inserter(times));
    }
    return times;
  }

 private:
  Arena begin(const plan::Run& run, Stream stream) {
    if (transport_->memory() == Memory::host) plan::require_host_memory(run);
    transport_->begin(stream);
    if (mapped_for_ != run.sizes) {
      mapped_for_.reset();
      map_ = partition_->map_arena(run.sizes);
      if (!memory_ || map_.bytes > capacity_) {
        transport_->synchronize();
        memory_.reset();
        memory_ = transport_->allocate(map_.bytes);
        capacity_ = map_.bytes;
      }
      mapped_for_ = run.sizes;
    }
    return {static_cast<std::byte*>(memory_.get()), transport_->memory(), map_.held};
  }

  std::shared_ptr<const Partition> partition_;
  std::shared_ptr<void> memory_;  // It goes last, once the others have waited for their work.
  size_t capacity_ = 0;
  ArenaMap map_;
  std::optional<Sizes> mapped_for_;
  std::unique_ptr<plan::Transport> transport_;
  std::unique_ptr<plan::Conveyor> conveyor_;
  std::vector<PartRunner> parts_;
};

class TiledPlan final : public plan::Plan {
 public:
  TiledPlan(Partition partition, Plans plans, std::shared_ptr<const plan::Backend> backend)
      : partition_(std::move(partition)), plans_(std::move(plans)), backend_(std::move(backend)) {}

  [[nodiscard]] std::unique_ptr<plan::Runner> make_runner() const override {
    return std::make_unique<TiledRunner>(std::shared_ptr<const Partition>(shared_from_this(), &partition_),
                                         plans_, *backend_);
  }

  [[nodiscard]] size_t weight_bytes() const override {
    size_t bytes = 0;
    for (const auto& part : plans_) bytes += part->weight_bytes();
    return bytes;
  }

  bool save(ByteWriter& writer) const override {
    return std::ranges::all_of(plans_, [&](const auto& part) { return part->save(writer); });
  }

 private:
  Partition partition_;
  Plans plans_;
  std::shared_ptr<const plan::Backend> backend_;
};

}  // namespace

std::shared_ptr<const plan::Plan> assemble(Partition partition, Plans plans,
                                           std::shared_ptr<const plan::Backend> backend) {
  if (partition.parts.empty()) return plans.at(0);
  return std::make_shared<TiledPlan>(std::move(partition), std::move(plans), std::move(backend));
}

Plans restore(std::span<const Partition> partitions, ByteReader& reader,
              const std::shared_ptr<const plan::Backend>& backend, const Reporter& reporter) {
  size_t count = 0;
  for (const Partition& partition : partitions) count += partition.plan_count();
  const Plans parts = backend->restore_together(count, reader, reporter);
  if (parts.size() != count) return {};
  Plans plans;
  for (std::span rest = parts; const Partition& partition : partitions) {
    const std::span own = rest.first(partition.plan_count());
    plans.push_back(assemble(partition, {own.begin(), own.end()}, backend));
    rest = rest.subspan(own.size());
  }
  return plans;
}

}  // namespace camshaft::tiling
