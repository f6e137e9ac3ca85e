#include "cuda/trial.h"

#include <algorithm>
#include <map>
#include <random>

#include "base/numeric.h"
#include "base/out_of_memory.h"
#include "ir/saturation.h"
#include "ops/map.h"

namespace camshaft::cuda {
namespace {

constexpr int compare_blocks = 128;
constexpr int compare_threads = 256;
/// A prime, so that the pattern repeats in step with no axis.
constexpr int64_t pattern_length = 65521;

/// The elements that an operand's strides reach, around its first.
struct Footprint {
  int64_t before = 0;
  int64_t count = 1;
  int64_t width;

  Footprint(const Operand& operand, const Sizes& sizes)
      : width(static_cast<int64_t>(size_of(operand.dtype()))) {
    for (int axis = 0; axis < operand.rank(); ++axis) {
      const int64_t reach = std::max<int64_t>(operand.shape()[axis].evaluate(sizes) - 1, 0) *
                            operand.strides[axis].evaluate(sizes);
      before += std::max<int64_t>(-reach, 0);
      count += std::abs(reach);
    }
    // Whole vectors, so that the first element is aligned and a store just past the last is seen.
    constexpr int64_t margin = 64;
    count += round_up(before, margin) - before + margin;
    before = round_up(before, margin);
  }

  [[nodiscard]] size_t bytes() const { return count * width; }
  [[nodiscard]] api::Pointer first_in(const DeviceMemory& memory) const {
    return memory.address() + before * width;
  }
};

/// Floats in [-1, 1], any bytes, and other integers small enough to be indices.
Tensor random_pattern(DType dtype) {
  std::minstd_rand bits;  // NOLINT(cert-msc32-c,cert-msc51-cpp): trials should repeat.
  const float integers = is_byte(dtype) ? 256 : 2;
  std::uniform_real_distribution<float> uniform(is_float(dtype) ? -1 : 0, is_float(dtype) ? 1 : integers);
  Tensor values(DType::f32, {pattern_length});
  for (float& value : values.values<float>())
    value = is_float(dtype) ? uniform(bits) : std::floor(uniform(bits));
  return values.converted(dtype);
}

bool has_exact_statistics(const Nest& nest) {
  return std::ranges::none_of(nest.statistics,
                              [](const Statistic& each) { return is_float(each.element.type()); });
}

/// Whether a small change in a sum, as another order of adding brings, changes the result only slightly.
/// A last saturation is left to the `Tolerance`.
bool is_smooth(Nest nest) {
  if (has_exact_statistics(nest)) return true;
  if (nest.body.kind() == Expr::Kind::cast && size_of(nest.body.target()) == 1)
    nest.body = saturated_operand(nest.body).value_or(nest.body);
  return std::ranges::all_of(post_order(nest.expressions()), [](const Expr& expr) {
    if (expr.kind() == Expr::Kind::cast)
      return (is_float(expr.target()) && !is_small(expr.target())) || !is_float(expr.operands()[0].type());
    if (expr.kind() != Expr::Kind::call || !is_float(expr.operands().back().type())) return true;
    constexpr std::array smooth = {Fn::negate,   Fn::abs,      Fn::erf, Fn::tanh, Fn::sigmoid, Fn::add,
                                   Fn::subtract, Fn::multiply, Fn::min, Fn::max,  Fn::select};
    return std::ranges::count(smooth, expr.fn()) > 0 ||
           (expr.fn() == Fn::divide && expr.operands()[1].constant());
  });
}

/// How far an element may lie from the general tactic's.
struct Tolerance {
  float relative = 0;
  float absolute = 0;

  /// `scale` is the size of a typical element.
  static Tolerance of(const Problem& problem, float scale) {
    const DType output = problem.output.dtype();
    if (!is_float(output))
      return {
          0, problem.op.has_nest() && !has_exact_statistics(problem.nest()) && is_byte(output) ? 1.0F : 0.0F};
    // The general tactic does not round to TF32, and tensor cores sum FP8 with fewer bits than FP32 has.
    const ops::Product* const product = product_of(problem);
    const bool coarse = product != nullptr && (product->may_use_tf32 || is_small(product->operands));
    const float error = coarse || output == DType::bf16 ? 2e-2F : 4e-3F;
    if (output == DType::f8e4m3fn) return {0x1p-3F + error, 0x1p-9F + error * scale};  // One step more.
    return {error, error * scale};
  }
};

/// What kernels/compare.cuh counts.
struct Tally {
  float magnitude = 0;
  float finite = 0;
  float different = 0;
  float misplaced = 0;
};

}  // namespace

struct TrialGround::Equipment {
  Equipment(int sm, KernelStore& kernels) : store(kernels), overlap(can_overlap_launches(sm)) {}

  KernelStore& store;
  bool overlap;
  OwnedStream stream = make_stream();
  Stopwatch stopwatch{stream.get()};
  std::map<size_t, DeviceMemory> inputs, constants, scratch;
  DeviceMemory expected, got, bounds, tallies;
  std::map<DType, Tensor> patterns;
  std::map<DType, Function> comparisons;

  /// Each block has grown to the most that any trial asked of it, which together may be more than one needs.
  void release_if_short() {
    constexpr size_t plenty = size_t{2} << 30;
    if (std::min(Allowance::left(), free_device_bytes()) >= plenty) return;
    for (auto* blocks : {&inputs, &constants, &scratch}) blocks->clear();
    expected.release();
    got.release();
  }

  void upload(DeviceMemory& memory, std::span<const std::byte> bytes) const {
    driver().upload(memory.reserve(bytes.size(), "a trial's weights"), bytes.data(), bytes.size(),
                    stream.get());
    driver().wait_for_stream(stream.get());
  }

  void randomize(DeviceMemory& memory, DType dtype, size_t bytes, size_t seed) {
    if (!patterns.contains(dtype)) patterns.emplace(dtype, random_pattern(dtype));
    const Tensor& pattern = patterns.at(dtype);
    const size_t skipped = seed * 1009 % (pattern_length / 2) * size_of(dtype);
    const api::Pointer address = memory.reserve(bytes, "a trial's input");
    size_t filled = std::min(pattern.bytes() - skipped, bytes);
    driver().upload(address, pattern.data() + skipped, filled, stream.get());
    for (; filled < bytes; filled *= 2)
      driver().copy(address + filled, address, std::min(filled, bytes - filled), stream.get());
  }

  Tally compare(DType dtype, const DeviceMemory& candidate, int64_t count, Tolerance tolerance) {
    const Kernel kernel = comparison_kernel(dtype);
    if (!comparisons.contains(dtype))
      comparisons.try_emplace(dtype, store.binary_of(kernel.source), kernel.launch);
    std::vector<Tally> parts(size_t{compare_blocks} * compare_threads);
    const size_t bytes = std::span(parts).size_bytes();
    upload(bounds, std::as_bytes(std::span<const float, 2>({tolerance.relative, tolerance.absolute})));
    Call call;
    call.bind(kernel.launch, comparisons.at(dtype).handle(), {count},
              std::array{candidate.address(), expected.address(), bounds.address(),
                         tallies.reserve(bytes, "a trial's tallies")});
    call.enqueue(stream.get(), false);
    driver().download(parts.data(), tallies.address(), bytes, stream.get());
    driver().wait_for_stream(stream.get());
    Tally total;
    for (const Tally& part : parts) {
      total = {total.magnitude + part.magnitude, total.finite + part.finite, total.different + part.different,
               total.misplaced + part.misplaced};
    }
    return total;
  }
};

namespace {

class DeviceTrial final : public plan::Trial {
 public:
  DeviceTrial(const InContext<TrialGround::Equipment>& equipment, const Problem& problem,
              const Kernel& general, std::function<Kernel(size_t)> kernel_of)
      : equipment_(equipment),
        problem_(problem),
        kernel_of_(std::move(kernel_of)),
        output_(problem.output, problem.usual) {
    const auto scope = equipment_.context().enter();
    equipment_->release_if_short();
    for (size_t slot = 0; slot < problem.inputs.size(); ++slot) {
      const Operand& input = problem.inputs[slot];
      const Footprint footprint(input, problem.usual);
      if (!input.constant)
        equipment_->randomize(equipment_->inputs[slot], input.dtype(), footprint.bytes(), slot);
      inputs_.push_back(input.constant ? 0 : footprint.first_in(equipment_->inputs[slot]));
    }
    const Function function(equipment_->store.binary_of(general.source), general.launch);
    bind(general, function, equipment_->expected).enqueue(equipment_->stream.get(), false);
    equipment_->got.reserve(output_.bytes(), "a trial's output");
    const Tally tally = equipment_->compare(problem.output.dtype(), equipment_->expected, output_.count, {});
    tolerance_ = Tolerance::of(problem, tally.magnitude / std::max(tally.finite, 1.0F));
    // Next to a jump or a pole, another order of adding may rightly give another result.
    constexpr double rough_share = 0.02;
    if (problem.op.has_nest() && !is_smooth(problem.nest()))
      allowed_ = 1 + rough_share * static_cast<double>(problem.at_usual(product(problem.output.shape())));
  }

  double check_and_time(size_t candidate, double time_to_beat) override {
    const auto scope = equipment_.context().enter();
    const Kernel kernel = kernel_of_(candidate);
    const Function function(equipment_->store.binary_of(kernel.source), kernel.launch);
    const Call call = bind(kernel, function, equipment_->got);
    const double first_ms = equipment_->stopwatch.time_once(call);

    const Tally tally =
        equipment_->compare(problem_.output.dtype(), equipment_->got, output_.count, tolerance_);
    if (tally.misplaced > 0)
      throw device_error("it missed its output, or wrote beside it, in {} places", tally.misplaced);
    if (tally.different > allowed_)
      throw device_error("{} elements differ from the general tactic's", tally.different);
    // No warming up would save it. It has been checked all the same, since its time is cached.
    constexpr double warming_ms = 2;
    if (first_ms > 2 * time_to_beat + warming_ms) return first_ms;
    return equipment_->stopwatch.time(call, equipment_->overlap, time_to_beat);
  }

 private:
  /// Blanks the output, and uploads the weights.
  Call bind(const Kernel& kernel, const Function& function, DeviceMemory& output) {
    driver().fill(output.reserve(output_.bytes(), "a trial's output"), 0xff, output_.bytes(),
                  equipment_->stream.get());
    std::vector<api::Pointer> operands = inputs_;
    operands.push_back(output_.first_in(output));
    for (size_t i = 0; i < kernel.constants.size(); ++i) {
      const Tensor tensor = kernel.constants[i]();
      equipment_->upload(equipment_->constants[i], {tensor.data(), tensor.bytes()});
      operands.push_back(equipment_->constants[i].address());
    }
    for (size_t i = 0; i < kernel.scratch.size(); ++i)
      operands.push_back(
          equipment_->scratch[i].reserve(problem_.at_usual(kernel.scratch[i]), "a trial's scratch"));
    Call call;
    call.bind(kernel.launch, function.handle(), problem_.usual, operands);
    return call;
  }

  const InContext<TrialGround::Equipment>& equipment_;
  const Problem& problem_;
  std::function<Kernel(size_t)> kernel_of_;
  Footprint output_;
  std::vector<api::Pointer> inputs_;
  Tolerance tolerance_;
  double allowed_ = 0;
};

}  // namespace

Kernel comparison_kernel(DType dtype) {
  const Operand elements = Operand::dense({dtype, {Dim::symbol(0, "count")}});
  const Operand floats = Operand::dense({DType::f32, {4}});
  const Problem problem = {ops::Map::copy(floats.type), {elements, elements, floats}, floats};
  KernelWriter writer(problem, "compare");
  writer.type("Element", name_of(dtype));
  writer.input("got", 0);
  writer.input("expected", 1);
  writer.input("bounds", 2);
  writer.use_output();
  writer.wide_size("count", elements.shape()[0]);
  return std::move(writer).finish(compare_blocks, compare_threads);
}

TrialGround::TrialGround(const Context& context, int sm, KernelStore& store)
    : equipment_(std::make_unique<InContext<Equipment>>(context, sm, store)) {}

TrialGround::~TrialGround() = default;

std::unique_ptr<plan::Trial> TrialGround::start(const Problem& problem, const Kernel& general,
                                                std::function<Kernel(size_t)> kernel_of) {
  try {
    return std::make_unique<DeviceTrial>(*equipment_, problem, general, std::move(kernel_of));
  } catch (const OutOfMemory&) {
    return nullptr;
  }
}

}  // namespace camshaft::cuda
