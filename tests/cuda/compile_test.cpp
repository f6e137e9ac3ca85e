// Every kernel family compiles for every architecture, with the oldest NVRTC that we support and the newest.
#include <gmock/gmock.h>

#include <map>
#include <regex>
#include <set>

#include "base/parallel.h"
#include "cuda/installed_compiler.h"
#include "cuda/tactics/tactics.h"
#include "ops/matmul.h"
#include "support/tactic_cases.h"

namespace camshaft::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

struct Sample {
  std::string tactic;
  std::string label;
  std::string source;
};

/// For each tactic, `count` offers spread over all cases.
std::vector<Sample> samples_for(const Target& target, const std::vector<testing::TacticCase>& cases,
                                size_t count) {
  std::map<std::string, std::vector<std::pair<std::string, plan::Offer<Kernel>>>> by_tactic;
  for (const testing::TacticCase& test : cases) {
    for (auto& offer : gather_offers(test.problem, target).offers)
      by_tactic[offer.tactic].emplace_back(test.name + ": " + offer.str(), std::move(offer));
  }
  std::vector<Sample> samples;
  for (const auto& [tactic, offers] : by_tactic) {
    // Only one architecture has wgmma, and a tactic with few offers meets them all over the architectures.
    constexpr size_t few = 8;
    const size_t usual = offers.size() < few ? (count + 1) / 2 : count;
    const size_t wanted = tactic.starts_with("wgmma") ? 3 * count : usual;
    for (size_t i = 0; i < wanted; ++i) {
      const auto& [label, offer] =
          offers[(i * offers.size() / wanted + target.sm * size_t{7919}) % offers.size()];
      samples.push_back({tactic, label, offer.make().source});
    }
  }
  return samples;
}

void expect_clean(const std::vector<Sample>& samples, const Nvrtc& compiler, const Target& target) {
  run_jobs(samples.size(), available_cores(), [&](size_t i) {
    SCOPED_TRACE(samples[i].label);
    Binary binary;
    ASSERT_NO_THROW(binary = compiler.compile(samples[i].source, target.sm));
    if (compiler.knows(target.sm)) {
      EXPECT_THAT(binary.log, HasSubstr(" 0 bytes spill stores, 0 bytes spill loads"));
      EXPECT_THAT(binary.log, Not(HasSubstr("Performance Loss")));
      // An array that is indexed at run time leaves its registers without counting as a spill.
      if (samples[i].tactic.starts_with("wgmma") || samples[i].tactic == "window") {
        EXPECT_THAT(binary.log, HasSubstr(" 0 bytes stack frame"));
      }
    } else {
      EXPECT_THAT(std::string(binary.image.text()), HasSubstr(".entry"));  // PTX, for the driver to finish.
    }
  });
}

class Compiles : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(Compiles, EveryFamilyWithoutSpills) {
  const auto& [folder, architecture] = GetParam();
  const std::optional<Nvrtc> compiler = installed_compiler(folder);
  if (!compiler) GTEST_SKIP() << "skipped: .venv/" << folder << " is missing; `make test` installs it";
  Target target = target_named(architecture);
  target.nvrtc = compiler->version();
  static const std::vector<testing::TacticCase> cases = testing::gpu_tactic_cases();
  const char* const asked = std::getenv("CAMSHAFT_TEST_OFFERS");
  const std::vector<Sample> samples = samples_for(target, cases, asked != nullptr ? std::stoul(asked) : 2);

  std::set<std::string> families;
  for (const Sample& sample : samples) families.insert(sample.tactic);
  std::set<std::string> expected = {"loops",       "window",     "plain",      "stem",      "mma",
                                    "sort",        "scan",       "scatter",    "suppress",  "roi_align",
                                    "determinant", "recurrence", "delta_rule", "histogram", "stencil",
                                    "attention",   "mma_halo",   "conv_pair"};
  if (target.sm == 90) expected.insert({"wgmma", "wgmma_halo", "wgmma_attention"});
  EXPECT_EQ(families, expected);

  expect_clean(samples, *compiler, target);
}

/// NVRTC may count a loop by a padded tap's row, which starts below zero, and yet test that as unsigned.
TEST(LoopsCompiles, NoUnsignedTestOfACounterThatStartsBelowZero) {
  const std::optional<Nvrtc> compiler = installed_compiler("nvrtc12");
  if (!compiler) GTEST_SKIP() << "skipped: .venv/nvrtc12 is missing; `make test` installs it";
  const Target target = target_named("sm_120");  // Which it does not know, so it gives PTX.
  const std::vector<testing::TacticCase> cases = testing::gpu_tactic_cases();
  const auto test = std::ranges::find(cases, "depthwise_one_padded_row_f32", &testing::TacticCase::name);
  ASSERT_NE(test, cases.end());
  const std::regex negative_start(R"(mov\.u32\s+(%r\d+), -\d+;)");
  for (const auto& offer : gather_offers(test->problem, target).offers) {
    if (offer.tactic != "loops") continue;
    const std::string ptx(compiler->compile(offer.make().source, target.sm).image.text());
    for (std::sregex_iterator start(ptx.begin(), ptx.end(), negative_start), end; start != end; ++start) {
      const std::regex unsigned_test(R"(setp\.lt\.u32\s+%p\d+, )" + start->str(1) + ",");
      EXPECT_FALSE(std::regex_search(ptx, unsigned_test)) << offer.str();
    }
  }
}

/// The instructions for 8-bit types differ from one architecture and compiler to the next. `wgmma` is spelled
/// by its tactic, so that takes real kernels.
TEST_P(Compiles, EveryTypeOfFactor) {
  const auto& [folder, architecture] = GetParam();
  const std::optional<Nvrtc> compiler = installed_compiler(folder);
  if (!compiler) GTEST_SKIP() << "skipped: .venv/" << folder << " is missing; `make test` installs it";
  Target target = target_named(architecture);
  target.nvrtc = compiler->version();
  std::vector<Sample> samples = {{.label = "intrinsics", .source = R"(#include "functions.cuh"
    extern "C" __global__ void all(Words<4> a, f32* reals, i32* integers, i8* bytes, f8e4m3fn* codes) {
      mma_16x8<i8, i8>(integers, a, a.at[0], dot_bytes<u8, i8>(a.at[0], a.at[1], 0));
      mma_16x8<u8, i8>(integers, a, a.at[1], convert<u8>(Saturating{reals[9]}));
      mma_16x8<f8e4m3fn, f8e4m3fn>(reals, a, a.at[0], a.at[1]);
      if constexpr (__CUDA_ARCH__ >= 800) {
        mma_16x8<bf16, bf16>(reals, a, pack_bfloats(reals[4], reals[5]), 0);
        mma_16x8<f32, f32>(reals, a, round_to_tf32(a.at[0]), 0);
      }
      const Saturating values[] = {{reals[0]}, {reals[1]}, {reals[2]}, {load_run<4, 4>(codes)[3]}};
      store_run<4>(bytes, values);
      store_run<4>(codes, values);
    })"}};
  testing::Cases cases;
  testing::add_quantized_cases(cases);
  std::set<DType> seen;
  for (const testing::TacticCase& test : cases) {
    const Offers offers = offer_wgmma_product(test.problem, target);
    if (!offers.list.empty() && seen.insert(test.problem.inputs[0].dtype()).second)
      samples.push_back({.label = test.name, .source = offers.list[0].make().source});
  }
  EXPECT_EQ(seen.size(), target.sm == 90 ? 5 : 0);
  expect_clean(samples, *compiler, target);
}

/// An instruction must fit the registers that a thread starts with, though its group takes more later.
TEST(WgmmaCompiles, TheWidestTileOfThreeGroups) {
  const std::optional<Nvrtc> compiler = installed_compiler("nvrtc13");
  if (!compiler) GTEST_SKIP() << "skipped: .venv/nvrtc13 is missing; `make test` installs it";
  const Target target = target_named("sm_90a");
  const Problem problem = testing::make_case("wide", ops::MatMul{ops::Product::of(DType::f16)},
                                             {testing::row_major(DType::f16, {384, 256}),
                                              testing::random_constant(DType::f16, {256, 224})},
                                             testing::row_major(DType::f16, {384, 224}))
                              .problem;
  std::vector<plan::Offer<Kernel>> offers = offer_wgmma_product(problem, target).list;
  const auto columns = [](const auto& offer) {
    return offer.variant.starts_with("192x") ? std::stoi(offer.variant.substr(4)) : 0;
  };
  const plan::Offer<Kernel> widest = std::ranges::max(offers, {}, columns);
  ASSERT_GT(columns(widest), 0);
  expect_clean({{.label = widest.variant, .source = widest.make().source}}, *compiler, target);
}

std::string name_of_test(const ::testing::TestParamInfo<Compiles::ParamType>& test) {
  return std::get<0>(test.param) + "_" + std::get<1>(test.param);
}

INSTANTIATE_TEST_SUITE_P(, Compiles,
                         ::testing::Combine(::testing::Values("nvrtc12", "nvrtc13"),
                                            ::testing::Values("sm_75", "sm_86", "sm_87", "sm_89", "sm_90a",
                                                              "sm_120")),
                         name_of_test);

// NVRTC 12.2 predates Blackwell and can only give it PTX.
INSTANTIATE_TEST_SUITE_P(Blackwell, Compiles, ::testing::Values(std::tuple("nvrtc12_9", "sm_120")),
                         name_of_test);

}  // namespace
}  // namespace camshaft::cuda
