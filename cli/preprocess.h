// From a picture to the tensor that a model's input takes.
#pragma once

#include <optional>
#include <vector>

#include "camshaft/engine.h"
#include "picture.h"

namespace camshaft::cli {

/// An open height or width follows the picture's, and the picture repeats over a fixed batch.
Tensor preprocess(const Picture& picture, const Port& input, const Preprocessing& how);

}  // namespace camshaft::cli
