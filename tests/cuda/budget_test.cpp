// Memory budgets on the GPU. The stand-in plays a small device, and records its peak.
#include <regex>

#include "cuda/device_test.h"
#include "engine/cases.h"

namespace camshaft::testing {
namespace {

class Budgets : public cuda::DeviceTest {
 protected:
  static constexpr size_t mebibyte = size_t{1} << 20;

  void TearDown() override {
    unsetenv("CAMSHAFT_STANDIN_MEMORY");      // NOLINT(concurrency-mt-unsafe)
    unsetenv("CAMSHAFT_STANDIN_INTEGRATED");  // NOLINT(concurrency-mt-unsafe)
  }
  static void set(const char* name, size_t value) {
    setenv(name, std::to_string(value).c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  }
  /// Since the last call.
  static size_t peak_bytes() { return cuda::exported<long()>("camshaft_standin_peak_bytes")(); }

  Options within(std::optional<size_t> memory) {
    static const Scratch cache;
    return log_.watching({.device = "cuda", .cache_directory = cache.folder(), .memory = memory});
  }

  static size_t figure_in(const std::string& refusal) {
    std::smatch found;
    EXPECT_TRUE(std::regex_search(refusal, found, std::regex("would work is ([0-9]+[KM]iB)"))) << refusal;
    return parse_bytes(found.str(1));
  }
  size_t least_budget(const Case& model) {
    return figure_in(error_from(Error::Kind::argument, [&] { build(model.model(), within(1)); }));
  }

  Log log_;
};

TEST_F(Budgets, TheSmallestIsNamedBeforeAnythingIsCompiledAndIsKept) {
  const long compiled = compilations();
  const size_t least = least_budget(dense);
  EXPECT_THAT(error_from(Error::Kind::argument, [&] { build(dense.model(), within(least - 1024)); }),
              AllOf(HasSubstr("node \""), HasSubstr("this step needs")));
  EXPECT_EQ(compilations(), compiled);

  if (on_host()) peak_bytes();
  const Engine engine = build(dense.model(), within(least));
  dense.expect_answers(engine);
  EXPECT_LE(engine.memory().total(), least);
  // The driver's share is not the stand-in's to allocate.
  if (on_host()) {
    EXPECT_LE(peak_bytes(), least - 12 * mebibyte);
  }
  EXPECT_EQ(log_.warnings, "");
}

TEST_F(Budgets, AStoredPlanIsKeptOnlyIfItFits) {
  const Scratch folder;
  build(dense.model(), within(64 * mebibyte)).save(folder / "engine");
  EXPECT_EQ(load(folder / "engine", within({})).memory().budget, 64 * mebibyte);
  EXPECT_EQ(load(folder / "engine", within(32 * mebibyte)).memory().budget, 32 * mebibyte);
  EXPECT_EQ(log_.warnings, "");

  EXPECT_THAT(error_from(Error::Kind::argument, [&] { load(folder / "engine", within(mebibyte)); }),
              HasSubstr("the smallest budget"));
  EXPECT_THAT(log_.warnings, HasSubstr("there is room for 1.0 MiB; planning again"));
}

TEST_F(Budgets, WithNoneGivenItIsWhatIsFree) {
  if (!on_host()) GTEST_SKIP() << "only the stand-in can play a small device";
  const size_t taken = (peak_bytes(), peak_bytes());
  set("CAMSHAFT_STANDIN_MEMORY", taken + 40 * mebibyte);
  const MemoryReport report = build(dense.model(), within({})).memory();
  EXPECT_EQ(report.budget, 40 * mebibyte);
  EXPECT_FALSE(report.budget_was_given);

  set("CAMSHAFT_STANDIN_MEMORY", taken + mebibyte);
  EXPECT_THAT(error_from(Error::Kind::device, [&] { build(dense.model(), within({})); }),
              HasSubstr("but 1.0 MiB is free"));
}

TEST_F(Budgets, OnAnIntegratedGpuTheHostCountsToo) {
  if (!on_host()) GTEST_SKIP() << "only the stand-in can play an integrated device";
  const size_t discrete = least_budget(dense);
  set("CAMSHAFT_STANDIN_INTEGRATED", 1);
  EXPECT_GT(least_budget(dense), discrete + 96 * mebibyte);
}

TEST_F(Budgets, ARunBeyondOneFailsAndLeavesTheContextUsable) {
  const std::filesystem::path digits = source_folder() / "examples/digits/model.onnx";
  Options options = within(1);
  options.memory = figure_in(error_from(Error::Kind::argument, [&] { build(digits, options); }));
  Context context = build(digits, options).create_context();
  const Tensors few = {{"picture", random_tensor(DType::f32, {1, 1, 8, 8}, 1)}};
  const Tensor expected = run_reference(digits, few).at("probabilities");
  EXPECT_TRUE(near(context.run(few).at("probabilities"), expected, 1e-4));
  EXPECT_THAT(
      error_from(Error::Kind::device,
                 [&] { std::ignore = context.run({{"picture", Tensor(DType::f32, {4096, 1, 8, 8})}}); }),
      HasSubstr("over the memory budget"));
  EXPECT_TRUE(near(context.run(few).at("probabilities"), expected, 1e-4));
}

}  // namespace
}  // namespace camshaft::testing
