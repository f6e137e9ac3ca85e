#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/element.h"
#include "cuda/launch.h"
#include "cuda/target.h"
#include "ops/product.h"
#include "plan/tactic.h"

namespace camshaft::cuda {

/// What a tactic makes of a problem.
struct Kernel {
  std::string source;
  Launch launch;
  /// The weights in the form that the kernel reads. Making them takes time, so it waits until they are
  /// needed.
  std::vector<std::function<Tensor()>> constants;
  /// The bytes of each piece of working memory. What they hold at the start is undefined.
  Shape scratch;
};

using Offers = plan::Offers<Kernel>;
using plan::decline;
using plan::Operand;
using plan::Problem;

/// Writes the text in front of a kernel file (its constants and its `Arguments`) and the launch that matches.
///
/// A size that is known becomes a static member of `Arguments` and an open one a field, so a kernel reads
/// `args.rows` either way and the compiler folds what it can. Nothing from the model's own text ever enters.
class KernelWriter {
 public:
  /// `file` names both a file of src/cuda/kernels and its entry point.
  KernelWriter(const Problem& problem, std::string file);

  [[nodiscard]] const Problem& problem() const { return problem_; }

  void constant(std::string_view name, int64_t value);
  void flag(std::string_view name, bool value);
  void type(std::string_view name, std::string_view meaning);
  /// An `int`.
  void size(std::string_view name, const Dim& value);
  /// An `int` if it surely fits, else an `i64`.
  void wide_size(std::string_view name, const Dim& value);
  /// An `Offset`: an `int` if that can reach every element of every operand.
  void stride(std::string_view name, const Dim& value);

  /// A pointer to one of the problem's inputs as it is.
  void input(std::string_view name, int slot);
  /// A pointer to weights that `make` prepares.
  void prepared(std::string_view name, DType dtype, std::function<Tensor()> make);
  /// A null pointer, for code that a flag switches off.
  void absent(std::string_view name, DType dtype);
  void tensor_map(std::string_view name, TensorMapLayout layout);

  /// A pointer to `bytes` of working memory, which last from the first pass to the last.
  void scratch(std::string_view name, std::string_view pointee, const Dim& bytes);
  /// Has the kernel launched `count` times, which puts barriers across the whole grid between its passes. It
  /// reads `args.pass` and `args.passes`.
  void passes(const Dim& count);

  /// These give the C++ for what generated code reads, and declare it on first use.
  std::string use_input(int slot);
  std::string use_output();
  /// One f32 or 32-bit integer of a constant input. As an argument it costs no load and no register, and
  /// layers that differ only in it share a kernel.
  std::string use_number(int slot, int64_t offset);
  std::string use_symbol(const Atom& symbol);

  /// Code that follows `Arguments`.
  void append(std::string_view code) { code_ += code; }

  /// Defines `kThreads` and `kSharedBytes` too.
  [[nodiscard]] Kernel finish(const Dim& blocks, int threads, int shared_bytes = 0, int cluster = 1) &&;

 private:
  void pointer(std::string_view name, std::string_view pointee, int operand);
  void number(std::string_view name, const Dim& value, bool wide);
  int add_constant(std::function<Tensor()> make);
  bool is_new(const std::string& name);

  const Problem& problem_;
  Kernel kernel_;
  bool wide_offsets_ = false;
  std::string constants_;
  std::string maps_, pointers_, wide_sizes_, narrow_sizes_, known_sizes_;
  std::string code_;
  std::vector<std::string> declared_;
  std::vector<std::pair<std::string, std::string>> scratch_;  // Names and pointees.
  bool has_passes_ = false;
};

/// Null unless the problem is a convolution or a matrix product.
const ops::Product* product_of(const Problem& problem);

/// Whether every value of `dim`, and each partial sum of its terms, fits an `int`.
bool fits_int(const Dim& dim);

}  // namespace camshaft::cuda
