#pragma once

#include "ops/builder.h"

namespace camshaft::passes {

/// The tensor of `shape` whose elements are those of `source` at the indices `at`, made by a Slice for each
/// axis, a Reshape and a Transpose. Null, with nothing added, if those cannot make it.
Value* as_views(ops::Builder& builder, Value* source, const Indices& at, const Shape& shape);

}  // namespace camshaft::passes
