#include "cuda/target.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "cuda/driver.h"

namespace camshaft::cuda {
namespace {

constexpr int kib = 1024;

/// Since Ampere the system keeps this much of a multiprocessor's shared memory for each block.
int reserved_shared(int sm) { return sm >= 80 ? kib : 0; }

struct Architecture {
  std::string_view name;
  int sm;
  int multiprocessors;
  int shared_kib;
};

constexpr auto architectures = std::to_array<Architecture>({
    {"sm_75", 75, 40, 64},
    {"sm_80", 80, 108, 164},
    {"sm_86", 86, 68, 100},
    {"sm_87", 87, 16, 164},
    {"sm_89", 89, 76, 100},
    {"sm_90a", 90, 132, 228},
    {"sm_100", 100, 148, 228},
    {"sm_120", 120, 84, 100},
});

}  // namespace

int Target::shared_for_each_of(int blocks) const {
  return std::min(shared_per_block, shared_per_multiprocessor / blocks - reserved_shared(sm));
}

std::string Target::objection_to(KernelFamily family) const {
  if (family == KernelFamily::wgmma && sm != 90) return fmt::format("needs sm_90a, and this is sm_{}", sm);
  return family > newest_kernels ? "the options allow only older kernel families" : "";
}

Target target_named(std::string_view architecture) {
  const auto* const found = std::ranges::find_if(architectures, [&](const Architecture& known) {
    return architecture == known.name || architecture == fmt::format("sm_{}", known.sm);
  });
  if (found == architectures.end()) {
    std::vector<std::string_view> names(architectures.size());
    std::ranges::transform(architectures, names.begin(), &Architecture::name);
    throw argument_error("there is no architecture {}", in_quotes(architecture))
        .hint("choose one of " + join(names, ", "));
  }
  const int shared = found->shared_kib * kib;
  constexpr int orin = 87;
  return {.name = std::string(found->name),
          .sm = found->sm,
          .multiprocessors = found->multiprocessors,
          .shared_per_block = shared - reserved_shared(found->sm),
          .shared_per_multiprocessor = shared,
          .is_integrated = found->sm == orin};
}

Target target_of_device(int ordinal) {
  int count = 0;
  driver().device_count(&count);
  if (ordinal >= count) {
    throw device_error("there is no GPU number {}: the driver sees {}", ordinal, count)
        .hint("GPUs count from 0, and CUDA_VISIBLE_DEVICES may hide some");
  }
  const auto attribute = [&](int which) {
    int value = 0;
    driver().device_attribute(&value, which, ordinal);
    return value;
  };
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size() - 1, ordinal);
  const Target target = {.name = name.data(),
                         .sm = 10 * attribute(api::device_major) + attribute(api::device_minor),
                         .multiprocessors = attribute(api::device_multiprocessors),
                         .shared_per_block = attribute(api::device_shared_per_block),
                         .shared_per_multiprocessor = attribute(api::device_shared_per_multiprocessor),
                         .is_integrated = attribute(api::device_is_integrated) != 0};
  if (target.sm < Target::oldest_sm)
    throw device_error("{} is sm_{}, and Camshaft needs sm_{} or later", target.name, target.sm,
                       Target::oldest_sm);
  return target;
}

}  // namespace camshaft::cuda
