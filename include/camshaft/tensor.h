#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace camshaft {

/// Element types, numbered as ONNX numbers them.
enum class DType : uint8_t {
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  boolean = 9,
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  bf16 = 16,
  // A tensor holds each element of these in a byte of its own, in the low bits, as NumPy's ml_dtypes does.
  f8e4m3fn = 17,
  f8e4m3fnuz = 18,
  f8e5m2 = 19,
  f8e5m2fnuz = 20,
  u4 = 21,
  i4 = 22,
  f4e2m1 = 23,
  f8e8m0 = 24,
  u2 = 25,
  i2 = 26,
  f6e2m3 = 27,
  f6e3m2 = 28,
};

/// "f32", "u8", "bool" and so on.
std::string_view name_of(DType dtype);
/// Bytes in one element.
size_t size_of(DType dtype);
bool is_float(DType dtype);

/// A dense, row-major array in host memory. Copies share their elements.
class Tensor {
 public:
  /// An f32 tensor of no elements.
  Tensor() = default;
  /// Allocates zeros.
  Tensor(DType dtype, std::vector<int64_t> shape);

  /// Wraps `data` without copying it. `owner`, if given, is kept alive for as long as the tensor.
  static Tensor borrow(DType dtype, std::vector<int64_t> shape, const void* data,
                       const std::shared_ptr<const void>& owner = nullptr);

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] size_t bytes() const { return static_cast<size_t>(size_) * size_of(dtype_); }
  [[nodiscard]] const std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::byte* data() { return data_.get(); }

  /// The elements as `T`, which must be as wide as they are.
  template <class T>
  [[nodiscard]] std::span<const T> values() const {
    return {reinterpret_cast<const T*>(data()), count_of_width(sizeof(T))};
  }
  template <class T>
  [[nodiscard]] std::span<T> values() {
    return {reinterpret_cast<T*>(data()), count_of_width(sizeof(T))};
  }

  /// The same elements under another shape of equal size.
  [[nodiscard]] Tensor reshaped(std::vector<int64_t> shape) const;
  /// The values as another type, or this tensor if it has that type. Floats round to the nearest float, and
  /// towards zero to integers.
  [[nodiscard]] Tensor converted(DType dtype) const;

 private:
  [[nodiscard]] size_t count_of_width(size_t width) const;

  DType dtype_ = DType::f32;
  std::vector<int64_t> shape_ = {0};
  int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

/// For example "f32[1,3,224,224]".
std::string describe(DType dtype, std::span<const int64_t> shape);
std::string describe(const Tensor& tensor);

}  // namespace camshaft
#pragma GCC visibility pop
