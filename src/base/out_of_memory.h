#pragma once

#include <utility>

#include "camshaft/error.h"

namespace camshaft {

/// A failed allocation, for the few callers that can do with less.
class OutOfMemory final : public Error {
 public:
  explicit OutOfMemory(Error error) : Error(std::move(error)) {}
};

}  // namespace camshaft
