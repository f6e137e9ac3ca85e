#include "support/tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

namespace camshaft::testing {

Tensor tensor_of(DType dtype, std::vector<int64_t> shape, const std::vector<double>& values) {
  Tensor wide(DType::f64, {std::ssize(values)});
  std::ranges::copy(values, wide.values<double>().begin());
  return wide.reshaped(std::move(shape)).converted(dtype);
}

Tensor random_tensor(DType dtype, std::vector<int64_t> shape, unsigned seed, double scale) {
  std::mt19937 bits(seed);
  Tensor wide(DType::f64, std::move(shape));
  const unsigned choices = dtype == DType::boolean ? 2 : 8;
  const bool real = is_float(dtype);
  for (double& value : wide.values<double>()) {
    const auto draw = static_cast<unsigned>(bits());
    value = real ? scale * (draw * 0x1p-31 - 1) : draw % choices;
  }
  return wide.converted(dtype);
}

Tensor random_bytes(DType dtype, std::vector<int64_t> shape, unsigned seed) {
  std::mt19937 bits(seed);
  Tensor bytes(dtype, std::move(shape));
  std::generate_n(bytes.data(), bytes.bytes(), [&] { return static_cast<std::byte>(bits()); });
  return bytes;
}

std::vector<double> values_of(const Tensor& tensor) {
  const Tensor wide = tensor.converted(DType::f64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

::testing::AssertionResult near(const Tensor& got, const Tensor& expected, double tolerance) {
  if (got.dtype() != expected.dtype() || got.shape() != expected.shape())
    return ::testing::AssertionFailure() << "got " << describe(got) << ", expected " << describe(expected);
  const std::vector<double> a = values_of(got);
  const std::vector<double> b = values_of(expected);
  const size_t width = size_of(got.dtype());
  const bool real = is_float(got.dtype());
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const bool close = std::isfinite(b[i]) ? std::abs(a[i] - b[i]) <= tolerance * (1 + std::abs(b[i]))
                                           : a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
    const bool agrees =
        real ? close : std::memcmp(got.data() + i * width, expected.data() + i * width, width) == 0;
    if (!agrees && wrong++ == 0) first = i;
  }
  if (wrong == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << wrong << " elements of " << describe(got) << " differ; element "
                                       << first << " is " << a[first] << ", expected " << b[first];
}

std::string error_from(Error::Kind kind, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "no error was thrown";
  return "";
}

}  // namespace camshaft::testing
