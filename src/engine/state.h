#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "camshaft/engine.h"
#include "engine/context.h"
#include "engine/engine_file.h"
#include "plan/backend.h"

namespace camshaft {

namespace engine {
class UntiedEngine;
}  // namespace engine

struct Engine::State {
  engine::Origin origin;
  engine::Summary summary;
  std::shared_ptr<const plan::Backend> backend;
  std::vector<std::shared_ptr<const plan::Plan>> plans;  // The model's one, or one for each segment.
  std::shared_ptr<const engine::CompiledFlow> flow;      // Null for a model that is one graph.
  /// If the plan was restored, what it was restored from: saving writes that again.
  std::optional<engine::StoredPlan> stored_plan;
  std::shared_ptr<engine::UntiedEngine> untied;  // Null unless input axes share a name.

  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

}  // namespace camshaft
