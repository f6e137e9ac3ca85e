#include "cuda/backend.h"

#include "base/host_memory.h"
#include "cuda/compile.h"
#include "cuda/peaks.h"
#include "cuda/preparation.h"
#include "cuda/stored_plan.h"
#include "cuda/tactics/gemm.h"
#include "cuda/tactics/tactics.h"
#include "cuda/transport.h"
#include "ops/attention.h"
#include "ops/conv_pair.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/roi_align.h"

namespace camshaft::cuda {
namespace {

using plan::LayoutNeed;
using Plans = std::vector<std::shared_ptr<const plan::Plan>>;

/// Code from a newer major release than the driver's would not load. With no driver, any release will do.
const Nvrtc& compiler() {
  int driver_major = std::numeric_limits<int>::max();
  try {
    driver_major = driver().version / 1000;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): planning for an architecture needs no driver.
  }
  return Nvrtc::find(driver_major);
}

/// Tensor cores read both factors along the axis that is summed over.
std::vector<int> factor_order(int rank, int input) {
  std::vector<int> order = identity_permutation(rank);
  if (input == 1) std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

class DeviceBackend final : public plan::Backend {
 public:
  explicit DeviceBackend(Settings settings) : settings_(std::move(settings)) {
    if (settings_.architecture.empty())
      ordinal_ = settings_.ordinal.value_or(Context::current_device().value_or(0));
    target_ = ordinal_ ? target_of_device(*ordinal_) : target_named(settings_.architecture);
    target_.newest_kernels = settings_.newest_kernels;
    device_ = {
        .id = ordinal_ ? fmt::format("cuda:{}", *ordinal_) : target_.name,
        .name = target_.name,
        .fingerprint = fmt::format("{}, sm_{} x {}", target_.name, target_.sm, target_.multiprocessors),
        .has_fp16 = true,
        .has_bf16 = target_.sm >= 80,
        .has_fp8 = target_.sm >= 89};
  }

  [[nodiscard]] const plan::Device& device() const override { return device_; }

  [[nodiscard]] plan::MemoryRules memory() const override {
    constexpr size_t page = size_t{2} << 20;
    // A page each for code, for small allocations and for the end of the weights, and some for CUDA graphs.
    constexpr size_t for_driver = 6 * page;
    return {.is_gpu = true,
            .is_shared = target_.is_integrated,
            .page = page,
            .reserved = for_driver + (target_.is_integrated ? compiler_bytes : 0),
            .kernel_bytes = size_t{64} << 10};
  }

  [[nodiscard]] std::optional<size_t> free_bytes() const override {
    if (!ordinal_) return std::nullopt;
    // On an integrated GPU the driver counts cached files as taken, and knows nothing of cgroups.
    if (const auto free = target_.is_integrated ? free_host_bytes() : std::nullopt) return free;
    const Context context = Context::for_device(*ordinal_);
    const auto scope = context.enter();
    return free_device_bytes();
  }

  [[nodiscard]] Peaks peaks() const override {
    return ordinal_ ? peaks_of_device(*ordinal_, target_) : Peaks();
  }

  [[nodiscard]] plan::Demand demand_of(const Problem& problem, const Sizes& sizes) const override {
    return cuda::demand_of(problem, sizes, target_);
  }

  [[nodiscard]] std::optional<LayoutNeed> input_need(const Node& node, int input) const override {
    const Value& value = *node.inputs[input];
    const int rank = value.rank();
    if (const auto* matmul = node.op.as<ops::MatMul>(); matmul != nullptr && input < 2) {
      if (!suits_tensor_cores(matmul->product, target_)) return std::nullopt;
      return LayoutNeed{factor_order(rank, input), LayoutNeed::Strength::aligned,
                        is_float(value.dtype()) ? std::optional(matmul->product.operands) : std::nullopt};
    }
    if (node.op.is<ops::Attention>() && input < ops::Attention::own_inputs)
      return LayoutNeed{factor_order(rank, input), LayoutNeed::Strength::aligned, DType::f16};
    if (const auto* align = node.op.as<ops::RoiAlign>(); align != nullptr && input == ops::RoiAlign::x) {
      constexpr int64_t fewest_channels = 8;  // Fewer would be mostly padding.
      if (!align->averages || proven_less(value.shape()[1], fewest_channels)) return std::nullopt;
      return LayoutNeed{plan::channels_last(rank), LayoutNeed::Strength::aligned};
    }
    if (node.op.is<ops::ConvPair>())
      return LayoutNeed{plan::channels_last(rank), LayoutNeed::Strength::aligned, DType::f16};
    if (input != 0 || !node.op.is<ops::Conv, ops::Pool>()) return std::nullopt;
    const auto* conv = node.op.as<ops::Conv>();
    // Padding a picture's few channels, or one channel to pool, would cost more than reading them as they
    // lie.
    const bool few_channels = conv != nullptr ? is_stem(*conv, value.shape()[1]) : value.shape()[1] == 1;
    if (few_channels || rank > 4) return std::nullopt;
    return LayoutNeed{
        plan::channels_last(rank), LayoutNeed::Strength::aligned,
        conv != nullptr && is_float(value.dtype()) ? std::optional(conv->product.operands) : std::nullopt};
  }

  [[nodiscard]] std::optional<LayoutNeed> output_need(const Node& node) const override {
    const int rank = node.output()->rank();
    if (node.op.is<ops::MatMul, ops::Attention>()) return LayoutNeed{identity_permutation(rank)};
    if (node.op.is<ops::Conv, ops::ConvPair, ops::Pool>()) return LayoutNeed{plan::channels_last(rank)};
    return std::nullopt;
  }

  [[nodiscard]] plan::Compiled compile(const plan::Program& program,
                                       const Reporter& reporter) const override {
    return std::move(compile_together(std::span(&program, 1), reporter).front());
  }

  [[nodiscard]] std::vector<plan::Compiled> compile_together(std::span<const plan::Program> programs,
                                                             const Reporter& reporter) const override {
    const std::optional<Context> context = context_if_present();
    std::vector<PlanData> all;
    std::vector<plan::Compiled> compiled;
    for (auto& [data, choices, workspace] :
         compile_programs(programs, target_, compiler(), context, settings_, reporter)) {
      all.push_back(std::move(data));
      compiled.push_back({nullptr, std::move(choices), workspace});
    }
    if (all.size() > 1) pool_weights(all);
    const Plans plans = make_plans(std::move(all), context);
    for (size_t k = 0; k < plans.size(); ++k) compiled[k].plan = plans[k];
    return compiled;
  }

  [[nodiscard]] std::unique_ptr<plan::Transport> make_transport() const override {
    if (!ordinal_) throw absent_gpu(target_.sm);
    return cuda::make_transport(Context::for_device(*ordinal_));
  }

  [[nodiscard]] std::shared_ptr<const plan::Plan> restore(ByteReader& reader,
                                                          const Reporter& reporter) const override {
    const Plans plans = restore_together(1, reader, reporter);
    return plans.empty() ? nullptr : plans.front();
  }

  [[nodiscard]] Plans restore_together(size_t count, ByteReader& reader,
                                       const Reporter& reporter) const override {
    std::vector<PlanData> all;
    while (all.size() < count) all.push_back(read_plan_data(reader));
    try {
      return make_plans(std::move(all), context_if_present());
    } catch (const Error& error) {
      reporter.warn("the stored kernels cannot be used here: {}", error.what());
      return {};
    }
  }

 private:
  [[nodiscard]] std::optional<Context> context_if_present() const {
    return ordinal_ ? std::optional(Context::for_device(*ordinal_)) : std::nullopt;
  }

  /// Loads the plans onto the device at once, so that a driver's refusal shows now and the first run is
  /// quick. The first has the weights of all.
  [[nodiscard]] Plans make_plans(std::vector<PlanData> all, const std::optional<Context>& context) const {
    Plans plans;
    std::shared_ptr<const DevicePlan> first;
    for (PlanData& data : all) {
      const auto plan = std::make_shared<const DevicePlan>(std::move(data), target_.sm, ordinal_, first);
      if (context) static_cast<void>(plan->resident_in(*context));
      if (!first) first = plan;
      plans.push_back(plan);
    }
    return plans;
  }

  Settings settings_;
  std::optional<int> ordinal_;
  Target target_;
  plan::Device device_;
};

}  // namespace

std::unique_ptr<plan::Backend> make_backend(const Settings& settings) {
  return std::make_unique<DeviceBackend>(settings);
}

void require_compiler() { compiler(); }

}  // namespace camshaft::cuda
