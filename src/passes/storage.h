#pragma once

#include "ops/map.h"
#include "ops/reduce.h"

namespace camshaft::passes {

inline bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// Keeps the type that a Map or a Reduce names in step with its output's.
inline Op storing(const Op& op, DType dtype) {
  if (const auto* map = op.as<ops::Map>()) return ops::Map{{dtype, map->type.shape}, map->body};
  if (const auto* reduce = op.as<ops::Reduce>()) return ops::Reduce{dtype, reduce->loops};
  return op;
}

}  // namespace camshaft::passes
