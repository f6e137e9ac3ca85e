// What a long run of changing sizes must not do: compile, or grow.
#include <malloc.h>
#include <unistd.h>

#include "cpu/tactics.h"
#include "ops/conv.h"
#include "stress/fixture.h"
#include "stress/workloads.h"
#include "support/tactic_cases.h"

namespace camshaft::testing {
namespace {

/// It takes in the code that oneDNN generates, which the heap does not.
int64_t resident_bytes() {
  malloc_trim(0);
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

class NewSizes : public StressTest {
 protected:
  void run(Context& context, int first, int end) const {
    for (int run = first; run < end; ++run) std::ignore = context.run(workload_.inputs(run));
  }

  const Workload& workload_ = Workload::named(model_name());
};

using Growth = NewSizes;

TEST_P(Growth, LevelsOffOverTenThousandRuns) {
  Context context = workload_.build(options()).create_context();
  run(context, 0, 2'500);
  const int64_t settled = resident_bytes();
  ASSERT_GT(settled, 0);
  run(context, 2'500, 10'000);
  const int64_t growth = resident_bytes() - settled;
  RecordProperty("growth_bytes", std::to_string(growth));
  EXPECT_LT(growth, 1 << 20) << "from " << settled << " bytes";
}

INSTANTIATE_TEST_SUITE_P(, Growth,
                         ::testing::Combine(::testing::Values("cpu"), ::testing::ValuesIn(Workload::names())),
                         StressTest::name);

TEST(GrowthOfOneDnn, IsNotRiskedOnALongRow) {
  const TacticCase conv =
      make_case("conv", ops::Conv{.window = square(3)},
                {pixels(DType::f32, {1, 16, 3, 100'000}), random_constant(DType::f32, {16, 16, 3, 3})},
                pixels(DType::f32, {1, 16, 3, 100'000}), {{}});
  const auto offers = plan::gather_offers(cpu::tactics(), conv.problem, cpu::Target{1}).offers;
  EXPECT_FALSE(offers.empty());
  EXPECT_EQ(std::ranges::count(offers, "onednn", &plan::Offer<cpu::Kernel>::tactic), 0);
}

/// Whether an engine chooses oneDNN depends on the processor, so this asks for it by name.
TEST(GrowthOfOneDnn, LevelsOff) {
  const Dim batch = Dim::symbol(0, "batch", {1, 10'000});
  const TacticCase conv =
      make_case("conv", ops::Conv{.window = square(3)},
                {pixels(DType::f32, {batch, 16, 6, 6}), random_constant(DType::f32, {16, 16, 3, 3})},
                pixels(DType::f32, {batch, 16, 6, 6}), {{8}});
  const auto offers = plan::gather_offers(cpu::tactics(), conv.problem, cpu::Target{1}).offers;
  const auto offer = std::ranges::find(offers, "onednn", &plan::Offer<cpu::Kernel>::tactic);
  if (offer == offers.end()) GTEST_SKIP() << "skipped: this build has no oneDNN";

  const cpu::Kernel kernel = offer->make();
  const auto resident_after = [&](int64_t first, int64_t end) {
    for (int64_t size = first; size < end; ++size) kernel.prepare({size});
    return resident_bytes();
  };
  const int64_t settled = resident_after(1, 300);
  EXPECT_LT(resident_after(300, 1'000) - settled, 1 << 20);
}

TEST_P(NewSizes, CallNoCompiler) {
  // Whatever is compiled lands in the cache, and this one starts empty.
  const Scratch cache;
  const auto kernels = [&] {
    return std::distance(std::filesystem::recursive_directory_iterator(cache.folder()), {});
  };
  Options fresh = options();
  fresh.cache_directory = cache.folder();
  Context context = workload_.build(fresh).create_context();
  const auto built = std::pair(kernels(), compilations());
  ASSERT_GT(built.first, 0);
  run(context, 0, on_host() ? 12 : 500);
  EXPECT_EQ(std::pair(kernels(), compilations()), built);
}

INSTANTIATE_TEST_SUITE_P(, NewSizes,
                         ::testing::Combine(::testing::Values("cuda"),
                                            ::testing::Values("open_sizes", "measured_sizes",
                                                              "control_flow")),
                         StressTest::name);

}  // namespace
}  // namespace camshaft::testing
