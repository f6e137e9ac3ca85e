#pragma once

#include <memory>
#include <string>

#include "base/bytes.h"

namespace camshaft::cuda {

class NvrtcCopies;

struct Binary {
  Blob image;       // A cubin; or PTX, which the driver finishes, if the GPU is newer than the compiler.
  std::string log;  // Includes the assembler's report of registers and spills.
};

/// NVIDIA's run-time compiler. Safe to share between threads.
class Nvrtc {
 public:
  /// Loads the library at `path`; throws a device error if it is not NVRTC 12.2 or later.
  explicit Nvrtc(const std::string& path);

  /// The library that `$CAMSHAFT_NVRTC` names, else the newest installed one whose code a driver for CUDA
  /// `driver_major` can run. Throws a device error that says what to install.
  static const Nvrtc& find(int driver_major);

  /// For example 1202.
  [[nodiscard]] int version() const { return version_; }
  [[nodiscard]] bool knows(int sm) const;

  /// `source` may include any file of src/cuda/kernels.
  [[nodiscard]] Binary compile(const std::string& source, int sm) const;
  /// Everything besides the source that decides what `compile` gives.
  [[nodiscard]] std::string identity(int sm) const;

 private:
  [[nodiscard]] std::vector<std::string> options(int sm) const;

  std::shared_ptr<NvrtcCopies> libraries_;
  int version_ = 0;
  std::vector<int> architectures_;
};

}  // namespace camshaft::cuda
