#include "cuda/kernel.h"

#include <algorithm>
#include <bit>

#include "ops/product_of.h"

namespace camshaft::cuda {
namespace {

/// Half of an int's range, which leaves room for padding and for the tile that overhangs the end.
constexpr int64_t int_limit = int64_t{1} << 30;

int64_t magnitude(const Dim& dim) {
  const auto [least, most] = dim.range();
  return least <= -int_limit || most >= int_limit ? int_limit : std::max(-least, most);
}

bool needs_wide_offsets(const Operand& operand) {
  int64_t reach = 0;
  for (int axis = 0; axis < operand.rank(); ++axis)
    reach += std::min(magnitude(operand.shape()[axis]) * magnitude(operand.strides[axis]), int_limit);
  return reach >= int_limit;
}

}  // namespace

const ops::Product* product_of(const Problem& problem) { return ops::product_of(problem.op); }

bool fits_int(const Dim& dim) {
  int64_t total = magnitude(dim.constant_part());
  for (const Term& term : dim.terms()) total += magnitude(sum_of(0, {term}));
  return total < int_limit;
}

KernelWriter::KernelWriter(const Problem& problem, std::string file)
    : problem_(problem), wide_offsets_(std::ranges::any_of(problem.inputs, needs_wide_offsets)) {
  kernel_.launch.entry = std::move(file);
  type("Offset", wide_offsets_ ? "i64" : "int");
}

void KernelWriter::constant(std::string_view name, int64_t value) {
  constants_ += fmt::format("constexpr int {} = {};\n", name, value);
}

void KernelWriter::flag(std::string_view name, bool value) {
  constants_ += fmt::format("constexpr bool {} = {};\n", name, value);
}

void KernelWriter::type(std::string_view name, std::string_view meaning) {
  constants_ += fmt::format("using {} = {};\n", name, meaning);
}

void KernelWriter::number(std::string_view name, const Dim& value, bool wide) {
  const std::string_view type = wide ? "i64" : "int";
  if (value.is_constant()) {
    if (!wide && !std::in_range<int32_t>(value.value())) {
      throw model_error("on a GPU, a {} counts its {} in 32 bits, and here that is {}", problem_.op.name(),
                        name, value)
          .hint("run this model with --device cpu");
    }
    known_sizes_ += fmt::format("  static constexpr {} {} = {};\n", type, name, value);
    return;
  }
  (wide ? wide_sizes_ : narrow_sizes_) += fmt::format("  {} {};\n", type, name);
  (wide ? kernel_.launch.wide_sizes : kernel_.launch.narrow_sizes).push_back(value);
}

void KernelWriter::size(std::string_view name, const Dim& value) { number(name, value, false); }

void KernelWriter::wide_size(std::string_view name, const Dim& value) {
  number(name, value, !fits_int(value));
}

void KernelWriter::stride(std::string_view name, const Dim& value) { number(name, value, wide_offsets_); }

void KernelWriter::pointer(std::string_view name, std::string_view pointee, int operand) {
  pointers_ += fmt::format("  {}* {};\n", pointee, name);
  kernel_.launch.pointers.push_back(operand);
}

int KernelWriter::add_constant(std::function<Tensor()> make) {
  kernel_.constants.push_back(std::move(make));
  return static_cast<int>(problem_.inputs.size() + kernel_.constants.size());
}

void KernelWriter::input(std::string_view name, int slot) {
  const Operand& operand = problem_.inputs[slot];
  const int number = operand.constant ? add_constant([tensor = *operand.constant] { return tensor; }) : slot;
  pointer(name, fmt::format("const {}", operand.dtype()), number);
}

void KernelWriter::prepared(std::string_view name, DType dtype, std::function<Tensor()> make) {
  pointer(name, fmt::format("const {}", dtype), add_constant(std::move(make)));
}

void KernelWriter::absent(std::string_view name, DType dtype) {
  known_sizes_ += fmt::format("  static constexpr const {}* {} = nullptr;\n", dtype, name);
}

void KernelWriter::tensor_map(std::string_view name, TensorMapLayout layout) {
  maps_ += fmt::format("  TensorMap {};\n", name);
  if (const auto& tensor = problem_.inputs[layout.operand].constant)
    layout.operand = add_constant([tensor = *tensor] { return tensor; });
  kernel_.launch.maps.push_back(std::move(layout));
}

void KernelWriter::scratch(std::string_view name, std::string_view pointee, const Dim& bytes) {
  scratch_.emplace_back(name, pointee);
  kernel_.scratch.push_back(bytes);
}

void KernelWriter::passes(const Dim& count) {
  size("passes", count);
  kernel_.launch.passes = count;
  has_passes_ = true;
}

bool KernelWriter::is_new(const std::string& name) {
  if (std::ranges::count(declared_, name) > 0) return false;
  declared_.push_back(name);
  return true;
}

std::string KernelWriter::use_input(int slot) {
  const std::string name = fmt::format("in{}", slot);
  if (is_new(name)) input(name, slot);
  return "args." + name;
}

std::string KernelWriter::use_output() {
  if (is_new("out"))
    pointer("out", name_of(problem_.output.dtype()), static_cast<int>(problem_.inputs.size()));
  return "args.out";
}

std::string KernelWriter::use_number(int slot, int64_t offset) {
  const std::string name = fmt::format("number{}_{}", slot, offset);
  const Scalar value = read_element(problem_.inputs[slot].constant.value(), offset);
  const auto* const real = std::get_if<float>(&value);
  if (is_new(name)) {
    narrow_sizes_ += fmt::format("  {} {};\n", real != nullptr ? "f32" : "i32", name);
    kernel_.launch.narrow_sizes.emplace_back(real != nullptr ? std::bit_cast<int32_t>(*real)
                                                             : std::get<int64_t>(value));
  }
  return fmt::format("{}(args.{})", type_of(value), name);
}

std::string KernelWriter::use_symbol(const Atom& symbol) {
  const std::string name = fmt::format("size{}", symbol.number);
  if (is_new(name)) wide_size(name, Dim::symbol(symbol.number, symbol.name, symbol.range));
  return "args." + name;
}

Kernel KernelWriter::finish(const Dim& blocks, int threads, int shared_bytes, int cluster) && {
  for (size_t operand = problem_.inputs.size() + kernel_.constants.size();
       const auto& [name, pointee] : scratch_)
    pointer(name, pointee, static_cast<int>(++operand));
  if (has_passes_) {
    narrow_sizes_ += "  int pass;\n";
    kernel_.launch.narrow_sizes.emplace_back(0);
  }
  constant("kThreads", threads);
  constant("kSharedBytes", shared_bytes);
  kernel_.launch.blocks = blocks;
  kernel_.launch.threads = threads;
  kernel_.launch.shared_bytes = shared_bytes;
  kernel_.launch.cluster = cluster;
  kernel_.source = fmt::format(
      "#include \"functions.cuh\"\n\n{}\nstruct Arguments {{\n{}{}{}{}{}}};\n\n{}\n#include \"{}.cuh\"\n",
      constants_, maps_, pointers_, wide_sizes_, narrow_sizes_, known_sizes_, code_, kernel_.launch.entry);
  return std::move(kernel_);
}

}  // namespace camshaft::cuda
