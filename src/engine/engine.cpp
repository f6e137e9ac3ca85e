#include "camshaft/engine.h"

#include <algorithm>

#include "base/allowance.h"
#include "calibration/cache.h"
#include "engine/precisions.h"
#include "engine/state.h"

namespace camshaft {

std::vector<int64_t> Port::usual_shape() const {
  std::vector<int64_t> shape(axes.size());
  std::ranges::transform(axes, shape.begin(), &Axis::usual);
  return shape;
}

std::string describe(const Port& port) {
  std::vector<std::string> axes;
  axes.reserve(port.axes.size());
  for (const Axis& axis : port.axes) axes.push_back(axis.size < 0 ? axis.name : std::to_string(axis.size));
  return fmt::format("{}{}{}[{}]", port.is_optional ? "optional " : "",
                     port.is_sequence ? "sequence of " : "", port.dtype,
                     port.has_rank ? join(axes, ",") : "...");
}

Engine::Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const std::vector<Port>& Engine::inputs() const { return state_->inputs; }
const std::vector<Port>& Engine::outputs() const { return state_->outputs; }
const std::vector<StepInfo>& Engine::steps() const { return state_->summary.steps; }
const std::map<std::string, std::string>& Engine::metadata() const { return state_->origin.metadata; }
std::string Engine::device() const { return state_->backend->device().id; }
std::string Engine::device_name() const { return state_->backend->device().name; }
size_t Engine::activation_bytes() const { return state_->summary.activation_bytes; }

MemoryReport Engine::memory() const { return state_->summary.memory; }

size_t Engine::weight_bytes() const {
  size_t bytes = 0;
  for (const auto& plan : state_->plans) bytes += plan->weight_bytes();
  return bytes;
}

Precision Engine::precision() const {
  return engine::precision_on(state_->backend->device(), state_->origin.recipe.precision);
}

std::string Engine::calibration_cache() const {
  const auto cache = calibration::Cache::parse(state_->origin.recipe.scales);
  return cache.is_invented() ? "" : cache.text;
}

Tensors Engine::run(const Tensors& inputs) const { return create_context().run(inputs); }

Data Engine::run_data(const Data& inputs) const { return create_context().run_data(inputs); }

std::shared_ptr<void> Engine::allocate(size_t bytes) const {
  const Allowance::Scope callers_own(nullptr);  // Even if an output's allocator asks during a run.
  return state_->backend->make_transport()->allocate(bytes);
}

std::string_view version() { return CAMSHAFT_VERSION; }

}  // namespace camshaft
