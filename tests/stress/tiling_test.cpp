// Tiled runs give what whole ones do, within their budgets.
#include <malloc.h>

#include <cmath>
#include <regex>

#include "base/environment.h"
#include "onnx/model_writer.h"
#include "stress/fixture.h"
#include "stress/random_cnn.h"

namespace camshaft::testing {
namespace {

/// Builds a model under budgets.
class TilingTest : public StressTest {
 protected:
  Engine build_within(const std::string& model, std::optional<size_t> memory) {
    Options wanted = options();
    wanted.memory = memory;
    return build_from_memory(std::as_bytes(std::span(model)), wanted);
  }

  size_t least_budget(const std::string& model) {
    const std::string refusal = error_from(Error::Kind::argument, [&] { build_within(model, 1); });
    std::smatch found;
    EXPECT_TRUE(std::regex_search(refusal, found, std::regex("would work is ([0-9]+[KM]iB)"))) << refusal;
    return parse_bytes(found.str(1));
  }

  /// As the allocator sees it: the heap now, or the stand-in's peak since the last call. Others share a real
  /// GPU's figure, so there only the engine's own refusal to overspend is left.
  static int64_t bytes_in_use() {
    if (!on_cpu()) return on_host() ? cuda::exported<long()>("camshaft_standin_peak_bytes")() : 0;
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
  }

  /// `expected` also gives the outputs' types.
  static void expect_run(const Engine& engine, const Tensor& x, const Tensors& expected) {
    Tensors got;
    for (const auto& [name, tensor] : expected) got[name] = Tensor(tensor.dtype(), tensor.shape());
    bytes_in_use();
    const int64_t before = bytes_in_use();
    Context context = engine.create_context();
    context.set_input("x", x);
    for (auto& [name, tensor] : got) context.set_output(name, tensor.data(), tensor.bytes());
    context.enqueue();
    context.synchronize();
    // The heap also holds the CPU's prepared kernels. A sixteenth of a real budget is left for them, but
    // these budgets are tiny. Tensors and scratch get no such grace: a run that overspends on them throws.
    const size_t prepared_kernels = on_cpu() ? 1 << 20 : 0;
    EXPECT_LE(bytes_in_use() - before + engine.weight_bytes(), engine.memory().budget + prepared_kernels);
    for (const auto& [name, tensor] : expected) EXPECT_TRUE(near(got.at(name), tensor, 1e-4)) << name;
  }
};

using RandomTiling = TilingTest;

TEST_P(RandomTiling, EqualsTheWholeRunAndKeepsTheBudget) {
  const auto setting = [](const char* name, unsigned usual) {
    const std::string text = environment(name);
    return text.empty() ? usual : static_cast<unsigned>(std::stoul(text));
  };
  const bool compiles_slowly = !on_cpu() && on_host();  // So it gets one small network.
  const unsigned first = setting("CAMSHAFT_FIRST_CNN", compiles_slowly ? 3 : 0);
  const unsigned usual_count = on_cpu() ? 32 : 8;
  const unsigned count = setting("CAMSHAFT_RANDOM_CNNS", compiles_slowly ? 1 : usual_count);
  unsigned tiled = 0;
  for (unsigned seed = first; seed < first + count; ++seed) {
    const RandomCnn network = RandomCnn::of(seed);
    const Tensor x = random_tensor(DType::f32, network.shape, seed);
    const Engine whole = build_within(network.model, std::nullopt);
    ASSERT_THAT(whole.memory().tiling, IsEmpty());
    const size_t least = least_budget(network.model);
    const auto leeway = static_cast<double>(std::max(whole.memory().total(), least) - least);
    const size_t budget = least + static_cast<size_t>(leeway * std::pow(seed % 7 / 8.0, 2));
    SCOPED_TRACE(fmt::format("seed {} in {} bytes: {}", seed, budget, network.moves));

    const Engine engine = build_within(network.model, budget);
    EXPECT_LE(engine.memory().total(), budget);
    expect_run(engine, x, whole.run({{"x", x}}));
    tiled += engine.memory().tiling.empty() ? 0 : 1;
    EXPECT_TRUE(!RandomCnn::is_u_net(seed) || !engine.memory().tiling.empty());
  }
  fmt::print("{} of {} networks were tiled\n", tiled, count);
  EXPECT_GE(tiled, std::max(count * 3 / 4, 1U));
}

INSTANTIATE_TEST_SUITE_P(, RandomTiling, StressTest::on_each_device({"networks"}), StressTest::name);

using Streaming = TilingTest;

TEST_P(Streaming, OneStoredEngineTakesHostOrDeviceMemory) {
  using namespace onnx::writer;  // NOLINT(*-using-namespace): they read as a little language.
  const std::string pools =
      model(node("MaxPool", "x", "y", attribute("kernel_shape", {3, 2}) + attribute("pads", {1, 0, 1, 1})) +
            node("AveragePool", "y", "z", attribute("kernel_shape", {3, 3}) + attribute("strides", {2, 2})) +
            input("x", "2 1 131 97") + output("y") + output("z"));
  const Tensor x = random_tensor(DType::f32, {2, 1, 131, 97}, 1);
  const Scratch folder;
  const Tensors expected = run_reference(folder.write("model.onnx", pools), {{"x", x}});
  build_within(pools, least_budget(pools) + (16 << 10)).save(folder / "engine");
  const long compiled = compilations();
  const Engine engine = load(folder / "engine", options());
  EXPECT_EQ(compilations(), compiled);
  EXPECT_TRUE(std::ranges::any_of(engine.memory().tiling, &TiledRegion::streamed));
  EXPECT_LT(engine.memory().activations, x.bytes() / 2);
  expect_run(engine, x, expected);

  // The input is on the device, and misaligned. One output joins it there.
  const std::shared_ptr<void> device_x = engine.allocate(x.bytes() + sizeof(float));
  float* const elements = static_cast<float*>(device_x.get()) + 1;
  engine.upload(elements, x.data(), x.bytes());
  Tensor y(DType::f32, expected.at("y").shape());
  Tensor z(DType::f32, expected.at("z").shape());
  const std::shared_ptr<void> device_y = engine.allocate(y.bytes());
  Context context = engine.create_context();
  context.set_input("x", DType::f32, x.shape(), elements, Memory::device);
  context.set_output("y", device_y.get(), y.bytes(), Memory::device);
  context.set_output("z", z.data(), z.bytes());
  context.enqueue();
  engine.download(y.data(), device_y.get(), y.bytes());
  EXPECT_TRUE(near(y, expected.at("y"), 0));
  EXPECT_TRUE(near(z, expected.at("z"), 1e-6));
  EXPECT_GT(context.benchmark_bound(0).least_ms, 0);
  EXPECT_EQ(context.profile({{"x", x}}).size(), engine.steps().size());
}

INSTANTIATE_TEST_SUITE_P(, Streaming, ::testing::Values(Subject{"cuda", "pools"}), StressTest::name);

}  // namespace
}  // namespace camshaft::testing
