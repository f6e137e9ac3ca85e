#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "camshaft/error.h"
#include "camshaft/tensor.h"

namespace camshaft::testing {

Tensor tensor_of(DType dtype, std::vector<int64_t> shape, const std::vector<double>& values);
/// Floats in [-scale, scale], integers in [0, 7], or bools.
Tensor random_tensor(DType dtype, std::vector<int64_t> shape, unsigned seed, double scale = 1);
/// Any value of i8 or u8.
Tensor random_bytes(DType dtype, std::vector<int64_t> shape, unsigned seed);
std::vector<double> values_of(const Tensor& tensor);

/// Types and shapes are equal, integers are equal, and each float is within `tolerance * (1 + |expected|)`.
/// NaN and infinity must appear where they are expected and nowhere else.
::testing::AssertionResult near(const Tensor& got, const Tensor& expected, double tolerance);

/// The text of the `Error` that `action` throws. Fails the test if it throws none, or one of another kind.
std::string error_from(Error::Kind kind, const std::function<void()>& action);

}  // namespace camshaft::testing
