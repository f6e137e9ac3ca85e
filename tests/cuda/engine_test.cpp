// Whole engines on the GPU, through the public interface.
#include <thread>

#include "cuda/device_test.h"
#include "engine/cases.h"

namespace camshaft::testing {
namespace {

namespace api = cuda::api;
namespace fs = std::filesystem;
using cuda::driver;
using cuda::exported;
using ::testing::Contains;
using ::testing::Each;
using ::testing::Field;

fs::path digits() { return source_folder() / "examples/digits/model.onnx"; }

/// A batch for `digits`, and the reference's answer.
struct Pictures {
  explicit Pictures(int64_t batch, unsigned seed = 1)
      : input(random_tensor(DType::f32, {batch, 1, 8, 8}, seed)),
        expected(run_reference(digits(), {{"picture", input}}).at("probabilities")) {}

  [[nodiscard]] ::testing::AssertionResult match(const Tensor& got, double tolerance = 1e-2) const {
    return near(got, expected, tolerance);
  }
  /// `runner` is an engine or a context.
  [[nodiscard]] ::testing::AssertionResult pass_through(auto&& runner, double tolerance = 1e-2) const {
    return match(runner.run({{"picture", input}}).at("probabilities"), tolerance);
  }

  Tensor input;
  Tensor expected;
};

/// Pictures in device memory, with room for the answer. Both lie `offset` bytes into their allocations.
class PicturesOnDevice {
 public:
  explicit PicturesOnDevice(int64_t batch, unsigned seed = 1, size_t offset = 0)
      : pictures_(batch, seed),
        input_(input_memory_.reserve(offset + pictures_.input.bytes(), "the pictures") + offset),
        output_(output_memory_.reserve(offset + pictures_.expected.bytes(), "the answer") + offset) {
    if (batch == 0) return;
    driver().upload(input_, pictures_.input.data(), pictures_.input.bytes(), stream_.get());
    driver().fill(output_, 0xff, pictures_.expected.bytes(), stream_.get());
    driver().wait_for_stream(stream_.get());
  }

  void bind_to(Context& context) const {
    context.set_input("picture", DType::f32, pictures_.input.shape(), std::bit_cast<void*>(input_),
                      Memory::device);
    context.set_output("probabilities", std::bit_cast<void*>(output_), pictures_.expected.bytes(),
                       Memory::device);
  }

  /// Reads the answer in the order of `stream`, and waits for nothing else.
  [[nodiscard]] ::testing::AssertionResult is_answered(api::Stream stream = nullptr) const {
    Tensor got(DType::f32, pictures_.expected.shape());
    if (got.bytes() > 0) driver().download(got.data(), output_, got.bytes(), stream);
    driver().wait_for_stream(stream);
    return pictures_.match(got);
  }

  [[nodiscard]] ::testing::AssertionResult pass_through(Context& context,
                                                        api::Stream stream = nullptr) const {
    bind_to(context);
    context.enqueue({stream});
    return is_answered(stream);
  }

 private:
  Pictures pictures_;
  cuda::OwnedStream stream_ = cuda::make_stream();
  cuda::DeviceMemory input_memory_;
  cuda::DeviceMemory output_memory_;
  api::Pointer input_;
  api::Pointer output_;
};

/// A CUDA context of the caller's own, current for as long as it lives.
class CallersContext {
 public:
  CallersContext() {
    cuda::check(exported<api::Result(api::Context*, unsigned, int)>("cuCtxCreate_v2")(&handle_, 0, 0),
                "cuCtxCreate_v2");
  }
  CallersContext(const CallersContext&) = delete;
  CallersContext& operator=(const CallersContext&) = delete;
  ~CallersContext() { EXPECT_EQ(destroy_(handle_), 0); }

  [[nodiscard]] bool is_current() const {
    api::Context current = nullptr;
    driver().current_context(&current);
    return current == handle_;
  }

 private:
  api::Result (*destroy_)(api::Context) = exported<api::Result(api::Context)>("cuCtxDestroy_v2");
  api::Context handle_ = nullptr;
};

class Engines : public cuda::DeviceTest {
 protected:
  void TearDown() override { EXPECT_EQ(warnings_, ""); }

  /// The tests share a cache, so that each kernel is compiled once.
  Options options(Precision precision = Precision::fp16) {
    static const Scratch cache;
    return {.device = "cuda",
            .precision = precision,
            .cache_directory = cache.folder(),
            .on_log =
                [this](Severity severity, std::string_view line) {
                  if (severity == Severity::warning) warnings_ += std::string(line) + '\n';
                },
            .on_progress =
                [this](const Progress& progress) {
                  stages_.emplace_back(progress.stage);
                  return true;
                }};
  }

  /// Times so many candidates for each step. With none, the estimates decide.
  static Engine build_timing(int candidates, const fs::path& model, const Options& options) {
    // NOLINTBEGIN(concurrency-mt-unsafe): no other thread is running.
    setenv("CAMSHAFT_CANDIDATES", std::to_string(candidates).c_str(), 1);
    const std::unique_ptr<const char, int (*)(const char*)> setting("CAMSHAFT_CANDIDATES", unsetenv);
    // NOLINTEND(concurrency-mt-unsafe)
    return build(model, options);
  }

  /// At a batch of 256 the estimates favour the tiled kernels, which have the most to rebind.
  static Engine quick_engine(Options options) {
    options.shapes["picture"] = ShapeRange::parse("0..256..256x1x8x8");
    return build_timing(0, digits(), options);
  }
  Engine quick_engine() { return quick_engine(options()); }
  static int candidates() { return on_host() ? 2 : 6; }

  static auto enter_primary_context() { return cuda::Context::for_device(0).enter(); }

  std::vector<std::string> stages_;
  std::string warnings_;
};

std::vector<std::string> tactics_of(const Engine& engine) {
  std::vector<std::string> tactics;
  for (const StepInfo& step : engine.steps()) tactics.push_back(step.tactic);
  return tactics;
}

std::vector<std::string> choices_of(const Engine& engine) {
  std::vector<std::string> choices;
  for (const StepInfo& step : engine.steps())
    choices.push_back(fmt::format("{} {} {}", step.tactic, step.variant, step.tuned_ms.value_or(-1)));
  return choices;
}

TEST_F(Engines, PlainFp32MatchesTheReference) {
  Options plain = options(Precision::fp32);
  plain.newest_kernels = KernelFamily::plain;
  const Engine engine = quick_engine(plain);
  EXPECT_EQ(engine.device(), "cuda:0");
  EXPECT_THAT(tactics_of(engine), Contains("plain"));
  EXPECT_TRUE(Pictures(1).pass_through(engine, 1e-5));
  EXPECT_TRUE(Pictures(5).pass_through(engine, 1e-5));
  EXPECT_TRUE(Pictures(3).pass_through(build_timing(candidates(), digits(), plain), 1e-5));
}

TEST_F(Engines, TunedFp16MatchesTheReferenceAndIsTunedOnce) {
  const Engine cold = build_timing(candidates(), digits(), options());
  EXPECT_EQ(cold.precision(), Precision::fp16);
  EXPECT_THAT(stages_, Contains("timing kernels"));
  EXPECT_THAT(cold.steps(), Each(Field(&StepInfo::tuned_ms, ::testing::Optional(::testing::Gt(0)))));
  EXPECT_TRUE(Pictures(1).pass_through(cold));
  EXPECT_TRUE(Pictures(5).pass_through(cold));

  stages_.clear();
  const std::pair before(compilations(), launches());
  const Engine warm = build_timing(candidates(), digits(), options());
  EXPECT_THAT(stages_, Not(Contains("timing kernels")));
  EXPECT_EQ(std::pair(compilations(), launches()), before);
  EXPECT_EQ(choices_of(warm), choices_of(cold));
  EXPECT_TRUE(Pictures(2).pass_through(warm));
}

TEST_F(Engines, LoadingNeedsNoCompiler) {
  const Scratch scratch;
  const Engine built = quick_engine();
  built.save(scratch / "digits.engine");

  stages_.clear();
  const long before = compilations();
  Options uncached = options();
  uncached.cache_directory = "";
  const Engine loaded = load(scratch / "digits.engine", uncached);
  EXPECT_TRUE(Pictures(3).pass_through(loaded));
  EXPECT_THAT(stages_, Not(Contains("compiling kernels")));
  EXPECT_EQ(compilations(), before);
  EXPECT_EQ(choices_of(loaded), choices_of(built));
}

TEST_F(Engines, SayWhyAKernelFamilyWasPassedOver) {
  EXPECT_THAT(tactics_of(quick_engine()), Contains(HasSubstr("mma")));
  Options older = options();
  older.newest_kernels = KernelFamily::plain;
  const Engine engine = quick_engine(older);
  EXPECT_THAT(tactics_of(engine), Each(Not(HasSubstr("mma"))));
  const auto forbidden =
      AllOf(Field(&Alternative::tactic, "mma"), Field(&Alternative::reason, HasSubstr("the options")));
  EXPECT_THAT(engine.steps(), Contains(Field(&StepInfo::passed_over, Contains(forbidden))));
  EXPECT_TRUE(Pictures(2).pass_through(engine));
}

TEST_F(Engines, EnqueueOnHostMemory) {
  Context context = quick_engine().create_context();
  Tensor input(DType::f32, {2, 1, 8, 8});
  Tensor output(DType::f32, {2, 10});
  context.set_input("picture", input);
  context.set_output("probabilities", output.data(), output.bytes());
  for (const unsigned seed : {1, 2}) {
    const Pictures pictures(2, seed);
    std::copy_n(pictures.input.data(), input.bytes(), input.data());
    context.enqueue();
    context.synchronize();
    EXPECT_TRUE(pictures.match(output));
  }
}

TEST_F(Engines, EnqueueOnDeviceMemoryAtAnyAlignment) {
  Context context = quick_engine().create_context();
  const auto scope = enter_primary_context();
  const cuda::OwnedStream stream = cuda::make_stream();
  for (const unsigned offset : {0, 4, 16, 8}) {
    EXPECT_TRUE(PicturesOnDevice(2, offset, offset).pass_through(context)) << offset;
    EXPECT_TRUE(PicturesOnDevice(2, offset + 1, offset).pass_through(context, stream.get())) << offset;
  }
}

TEST_F(Engines, TwoStreamsTakeTurnsWithOneContext) {
  Context context = quick_engine().create_context();
  const auto scope = enter_primary_context();
  const std::array streams = {cuda::make_stream(), cuda::make_stream()};
  const int64_t batch = on_host() ? 2 : 32;
  const std::array work = {PicturesOnDevice(batch, 1), PicturesOnDevice(batch, 2)};
  for (int turn = 0; turn < (on_host() ? 4 : 200); ++turn) {
    work[turn % 2].bind_to(context);
    context.enqueue({streams[turn % 2].get()});
  }
  EXPECT_TRUE(work[0].is_answered(streams[0].get()));
  EXPECT_TRUE(work[1].is_answered(streams[1].get()));
}

TEST_F(Engines, RunInTheCallersContextAndOutliveIt) {
  const Engine older = quick_engine();
  std::optional<Engine> younger;
  for (int life = 0; life < 2; ++life) {  // The second context may get the first one's address.
    const CallersContext own;
    if (!younger) younger = quick_engine();
    for (const Engine& engine : {older, *younger}) {
      Context context = engine.create_context();
      const cuda::OwnedStream stream = cuda::make_stream();
      EXPECT_TRUE(PicturesOnDevice(2).pass_through(context, stream.get()));
    }
    EXPECT_TRUE(own.is_current());
  }
  EXPECT_TRUE(Pictures(2).pass_through(older));
  EXPECT_TRUE(Pictures(2).pass_through(*younger));
  EXPECT_EQ(cuda::Context::current_device(), std::nullopt);
}

TEST_F(Engines, LeaveThePrimaryContextRunningForTheNext) {
  static_cast<void>(cuda::Context::for_device(0));
  unsigned flags = 0;
  int is_active = 0;
  driver().primary_state(0, &flags, &is_active);
  EXPECT_NE(is_active, 0);
}

TEST_F(Engines, EnqueueIntoTheCallersCapture) {
  Context context = quick_engine().create_context();
  const auto scope = enter_primary_context();
  const cuda::OwnedStream stream = cuda::make_stream();
  const PicturesOnDevice work(2, 2, 4);  // The context has yet to allocate its arena, and its aligned copies.
  work.bind_to(context);
  constexpr int strictest_capture = 0;
  api::Graph graph = nullptr;
  driver().begin_capture(stream.get(), strictest_capture);
  EXPECT_NO_THROW(context.enqueue({stream.get()}));
  driver().end_capture(stream.get(), &graph);
  EXPECT_FALSE(work.is_answered(stream.get()));

  EXPECT_TRUE(
      PicturesOnDevice(5, 3, 4).pass_through(context));  // It outgrows the memory that the graph uses.

  api::GraphExec executable = nullptr;
  driver().instantiate(&executable, graph, 0);
  driver().launch_graph(executable, stream.get());
  EXPECT_TRUE(work.is_answered(stream.get()));
  driver().destroy_graph_exec(executable);
  driver().destroy_graph(graph);
  EXPECT_TRUE(PicturesOnDevice(2, 3).pass_through(context));
}

TEST_F(Engines, NewPointersAndSizesReuseKernelsAndGraph) {
  Context context = quick_engine().create_context();
  const auto scope = enter_primary_context();
  const PicturesOnDevice first(2);
  EXPECT_TRUE(first.pass_through(context));

  const long compiled = compilations();
  const long instantiated = instantiations();
  unsigned seed = 1;
  for (const int64_t batch : {2, 1, 9, 3})
    EXPECT_TRUE(PicturesOnDevice(batch, ++seed).pass_through(context)) << batch;
  EXPECT_TRUE(Pictures(4).pass_through(context));
  EXPECT_EQ(instantiations(), instantiated);

  for (const int64_t batch : {0, 3, 0}) {
    EXPECT_TRUE(PicturesOnDevice(batch, ++seed).pass_through(context)) << batch;
    EXPECT_TRUE(Pictures(batch, ++seed).pass_through(context)) << batch;
  }
  EXPECT_EQ(compilations(), compiled);
}

TEST_F(Engines, ReturningToAShapeWithOtherLaunchesReusesItsGraph) {
  Context context = quick_engine().create_context();
  const auto scope = enter_primary_context();
  // An empty batch launches nothing.
  for (const int64_t batch : {2, 0}) EXPECT_TRUE(PicturesOnDevice(batch).pass_through(context)) << batch;
  const long instantiated = instantiations();
  unsigned seed = 1;
  for (const int64_t batch : {2, 0, 5, 0}) {
    EXPECT_TRUE(PicturesOnDevice(batch, ++seed).pass_through(context)) << batch;
    EXPECT_TRUE(Pictures(batch, ++seed).pass_through(context)) << batch;
  }
  EXPECT_EQ(instantiations(), instantiated);
}

TEST_F(Engines, ServeSeveralThreads) {
  const Engine engine = quick_engine();
  std::vector<std::jthread> threads;
  for (unsigned number = 1; number <= 4; ++number) {
    threads.emplace_back([&engine, number] {
      const std::array work = {Pictures(number, number), Pictures(2, 10 + number)};
      EXPECT_NO_THROW({
        Context context = engine.create_context();
        for (int turn = 0; turn < (on_host() ? 3 : 100); ++turn)
          EXPECT_TRUE(work[turn % 2].pass_through(context));
      });
    });
  }
}

TEST_F(Engines, SurviveRunningOutOfMemory) {
  Context context = build_timing(0, digits(), options()).create_context();
  const auto scope = enter_primary_context();
  const PicturesOnDevice small(2);
  EXPECT_TRUE(small.pass_through(context));

  // The intermediate tensors would take hundreds of gigabytes, so the bound memory is never touched.
  constexpr int64_t batch = int64_t{1} << 27;
  cuda::DeviceMemory memory;
  auto* const start = std::bit_cast<std::byte*>(memory.reserve(16, "a token"));
  const size_t input_bytes = batch * 64 * sizeof(float);
  context.set_input("picture", DType::f32, {batch, 1, 8, 8}, start, Memory::device);
  context.set_output("probabilities", start + input_bytes, input_bytes, Memory::device);
  EXPECT_THAT(
      error_from(Error::Kind::device, [&] { context.enqueue(); }),
      ::testing::ContainsRegex("out of GPU memory: the intermediate tensors would take [0-9.]+ [GT]iB"));
  EXPECT_TRUE(PicturesOnDevice(2, 2).pass_through(context));
}

TEST_F(Engines, BenchmarkAndProfile) {
  const Engine engine = quick_engine();
  Context context = engine.create_context();
  const Pictures pictures(1);
  EXPECT_GT(context.benchmark({{"picture", pictures.input}}, 0.01).median_ms, 0);
  EXPECT_THAT(context.profile({{"picture", pictures.input}}),
              AllOf(::testing::SizeIs(engine.steps().size()), Each(::testing::Gt(0))));
  EXPECT_TRUE(pictures.pass_through(context));
}

}  // namespace
}  // namespace camshaft::testing
