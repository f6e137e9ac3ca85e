// What only the C++ interface reaches: pixel formats, device memory, and batches in flight. Configs, decoding
// and engine files are tested through the program, in tests/python/test_video_*.py.
#include <gmock/gmock.h>

#include <random>

#include "camshaft/annotation.h"
#include "camshaft/video.h"
#include "cuda/device_test.h"
#include "cuda/installed_compiler.h"
#include "onnx/model_writer.h"
#include "support/scratch.h"
#include "support/tensors.h"

namespace camshaft::video {
namespace {

using ::testing::ElementsAre;
using testing::error_from;
using ::testing::FloatNear;
using ::testing::HasSubstr;

/// Random pixels, in rows with padding, with nothing after the last.
struct Picture {
  Picture(PixelFormat format, int width, int height) : frame{format, width, height} {
    const int half_width = (width + 1) / 2;
    const int half_height = (height + 1) / 2;
    const std::map<PixelFormat, std::vector<std::pair<int, int>>> sizes = {
        {PixelFormat::rgb, {{3 * width, height}}},
        {PixelFormat::bgr, {{3 * width, height}}},
        {PixelFormat::rgba, {{4 * width, height}}},
        {PixelFormat::bgra, {{4 * width, height}}},
        {PixelFormat::gray, {{width, height}}},
        {PixelFormat::nv12, {{width, height}, {2 * half_width, half_height}}},
        {PixelFormat::i420, {{width, height}, {half_width, half_height}, {half_width, half_height}}}};
    std::mt19937 random(width * height);
    for (const auto& [row_bytes, rows] : sizes.at(format)) {
      std::vector<uint8_t>& bytes = planes.emplace_back((row_bytes + 5) * rows - 5);
      std::ranges::generate(bytes, std::ref(random));
      frame.planes.at(planes.size() - 1) = {bytes.data(), row_bytes + 5};
    }
  }
  Picture(Picture&&) = default;

  [[nodiscard]] double at(size_t plane, int row, int byte) const {
    return planes[plane][row * frame.planes.at(plane).stride + byte];
  }

  Frame uploaded(const Engine& engine) {
    Frame copy = frame;
    copy.memory = Memory::device;
    for (size_t k = 0; k < planes.size(); ++k) {
      void* const memory = on_device.emplace_back(engine.allocate(planes[k].size())).get();
      engine.upload(memory, planes[k].data(), planes[k].size());
      copy.planes.at(k).data = memory;
    }
    return copy;
  }

  Frame frame;
  std::vector<std::vector<uint8_t>> planes;
  std::vector<std::shared_ptr<void>> on_device;
};

/// Makes stages whose raw output is what their network was given.
class Mirror {
 public:
  explicit Mirror(std::string_view axes = "n 3 6 8", DType dtype = DType::f32) {
    using namespace onnx::writer;
    config.onnx_file =
        scratch.write("model.onnx", model(input("x", axes, static_cast<int>(dtype)) +
                                          node("Cast", "x", "y", attribute("to", 1)) + output("y")));
  }

  Stage on(const std::string& device) {
    const auto keep = [&](Severity, std::string_view line) { log.append(line) += '\n'; };
    return Stage(config,
                 {.device = device, .threads = 1, .cache_directory = scratch / "cache", .on_log = keep});
  }

  testing::Scratch scratch;
  Config config = {.batch_size = 2, .network_type = NetworkType::raw};
  std::string log;
};

using Values = std::vector<std::vector<float>>;

/// For each frame and then each of its objects, those that have any.
Values values_in(std::span<const Findings> all) {
  Values values;
  const auto add = [&](const std::vector<RawOutputs>& raw) {
    for (const RawOutputs& outputs : raw) {
      const std::span seen = outputs.tensors.at("y").values<float>();
      values.emplace_back(seen.begin(), seen.end());
    }
  };
  for (const Findings& findings : all) {
    add(findings.raw);
    for (const Object& object : findings.objects) add(object.raw);
  }
  return values;
}

Values seen_by(Stage& stage, const std::vector<Frame>& frames, const Findings& earlier = {}) {
  std::vector<Findings> findings(frames.size(), earlier);
  stage.process(frames, findings);
  return values_in(findings);
}

std::vector<Picture> pictures_of_every_kind() {
  std::vector<Picture> pictures;
  for (int k = 0; k < 7; ++k) pictures.emplace_back(static_cast<PixelFormat>(k), 3 + 5 * k, 25 - 3 * k);
  pictures.back().frame.matrix = ColorMatrix::bt709;
  return pictures;
}

std::vector<Frame> frames_of(std::span<const Picture> pictures) {
  std::vector<Frame> frames;
  for (const Picture& picture : pictures) frames.push_back(picture.frame);
  return frames;
}

TEST(Frames, PackedFormatsGiveTheirChannelsInTheModelsOrder) {
  Stage stage = Mirror().on("cpu");
  const std::vector<std::tuple<PixelFormat, int, std::array<int, 3>>> layouts = {
      {PixelFormat::rgb, 3, {0, 1, 2}},
      {PixelFormat::bgr, 3, {2, 1, 0}},
      {PixelFormat::rgba, 4, {0, 1, 2}},
      {PixelFormat::bgra, 4, {2, 1, 0}},
      {PixelFormat::gray, 1, {0, 0, 0}}};
  for (const auto& [format, step, offsets] : layouts) {
    const Picture picture(format, 8, 6);
    const std::vector<float> seen = seen_by(stage, {picture.frame}).at(0);
    for (int k = 0; k < 3 * 48; ++k)
      ASSERT_EQ(seen[k], picture.at(0, k / 8 % 6, k % 8 * step + offsets.at(k / 48)));
  }
}

TEST(Frames, YuvFollowsThePublishedMatrices) {
  struct Standard {
    ColorMatrix matrix;
    bool is_full_range;
    std::array<double, 5> factors;
  };
  Stage stage = Mirror().on("cpu");
  for (const auto& [matrix, is_full_range, factors] :
       {Standard{ColorMatrix::bt601, false, {1.1644, 1.5960, 0.3918, 0.8130, 2.0172}},
        Standard{ColorMatrix::bt601, true, {1, 1.4020, 0.3441, 0.7141, 1.7720}},
        Standard{ColorMatrix::bt709, false, {1.1644, 1.7927, 0.2132, 0.5329, 2.1124}},
        Standard{ColorMatrix::bt2020, false, {1.1644, 1.6787, 0.1873, 0.6504, 2.1418}}}) {
    for (const PixelFormat format : {PixelFormat::nv12, PixelFormat::i420}) {
      Picture picture(format, 8, 6);
      picture.frame.matrix = matrix;
      picture.frame.is_full_range = is_full_range;
      const std::vector<float> seen = seen_by(stage, {picture.frame}).at(0);
      for (int k = 0; k < 48; ++k) {
        const int row = k / 16;
        const int column = k % 8 / 2;
        const bool is_planar = format == PixelFormat::i420;
        const double y = factors[0] * (picture.at(0, k / 8, k % 8) - (is_full_range ? 0 : 16));
        const double u = picture.at(1, row, is_planar ? column : 2 * column) - 128;
        const double v = (is_planar ? picture.at(2, row, column) : picture.at(1, row, 2 * column + 1)) - 128;
        const auto level = [](double value) {
          return FloatNear(static_cast<float>(std::clamp(value, 0.0, 255.0)), 0.52F);
        };
        ASSERT_THAT((std::array{seen[k], seen[48 + k], seen[96 + k]}),
                    ElementsAre(level(y + factors[1] * v), level(y - factors[2] * u - factors[3] * v),
                                level(y + factors[4] * u)));
      }
    }
  }
}

TEST(Frames, UnsoundOnesAreRefusedAndTheStageCarriesOn) {
  Stage stage = Mirror().on("cpu");
  const Picture picture(PixelFormat::nv12, 8, 6);
  const Values expected = seen_by(stage, {picture.frame});
  const auto refusal = [&](const std::function<void(Frame&)>& spoil) {
    Frame frame = picture.frame;
    spoil(frame);
    return error_from(Error::Kind::argument, [&] { seen_by(stage, {picture.frame, picture.frame, frame}); });
  };
  EXPECT_THAT(refusal([](Frame& frame) { frame.width = 0; }), HasSubstr("frame 2 is 0x6"));
  EXPECT_THAT(refusal([](Frame& frame) { frame.planes[1] = {}; }),
              HasSubstr("plane 1 of frame 2 is a null pointer"));
  EXPECT_THAT(refusal([](Frame& frame) { frame.planes[0].stride = 7; }),
              HasSubstr("a stride of 7, for rows of 8 bytes"));
  EXPECT_THAT(refusal([](Frame& frame) { frame.memory = Memory::device; }),
              HasSubstr("the engine runs on the CPU"));
  EXPECT_THAT(error_from(Error::Kind::argument, [&] { stage.finish(); }), HasSubstr("nothing to finish"));
  EXPECT_EQ(seen_by(stage, {picture.frame}), expected);
}

TEST(Objects, AreCutToTheFrameOrSkipped) {
  Mirror mirror;
  mirror.config.on_objects = true;
  Stage stage = mirror.on("cpu");
  const Picture picture(PixelFormat::nv12, 20, 10);
  const auto seen = [&](Box box) { return seen_by(stage, {picture.frame}, {.objects = {{.box = box}}}); };
  EXPECT_EQ(seen({-4, -2, 12, 8}), seen({0, 0, 8, 6}));
  EXPECT_EQ(seen({11, 3, 1e30F, 100}), seen({12, 4, 8, 6}));
  EXPECT_EQ(seen({12, 4, 8, 6}).at(0).size(), 3 * 48);
  for (const Box& box :
       {Box{20, 0, 8, 6}, Box{-9, 0, 8, 6}, Box{2, 2, 1, 6}, Box{2, 2, -4, 6}, Box{NAN, 2, 4, 4}})
    EXPECT_THAT(seen(box), ::testing::IsEmpty());
}

TEST(Objects, ThatOverhangTheFrameHaveTheirPartsInPlace) {
  Mirror mirror("n 1 6 6");
  mirror.config.network_type = NetworkType::detector;
  mirror.config.color_format = ColorFormat::gray;
  mirror.config.on_objects = true;
  const std::array<uint8_t, 36> pixels = {1, 2, 4, 6, 1, 0};  // The first row reads as a box.
  const Frame frame = {PixelFormat::gray, 6, 6, {{{pixels.data()}}}};
  Findings findings = {.objects = {{.box = {-4, -2, 10, 8}}}};
  mirror.on("cpu").process({&frame, 1}, {&findings, 1});
  ASSERT_EQ(findings.objects.size(), 2);
  EXPECT_THAT(findings.objects[1].box, ::testing::FieldsAre(1, 2, 3, 4));
}

TEST(Drawing, RefusesAnUnsoundFrame) {
  Picture picture(PixelFormat::rgb, 8, 6);
  picture.frame.planes[0].stride = 8;
  EXPECT_THAT(error_from(Error::Kind::argument, [&] { draw(picture.frame, {}); }),
              HasSubstr("a stride of 8"));
}

TEST(Batches, AnIntervalSkipsCalls) {
  Mirror mirror;
  mirror.config.interval = 2;
  Stage stage = mirror.on("cpu");
  const Picture picture(PixelFormat::rgb, 8, 6);
  std::vector<size_t> results;
  for (int call = 0; call < 5; ++call)
    results.push_back(seen_by(stage, {picture.frame, picture.frame}).size());
  EXPECT_THAT(results, ElementsAre(2, 0, 0, 2, 0));
}

/// More submissions than the stage has room for, of every size, finished late.
void expect_each_submission_to_get_its_own(Stage& stage) {
  const std::vector<Picture> pictures = pictures_of_every_kind();
  const std::vector<Frame> frames = frames_of(pictures);
  Values alone;
  for (const Frame& frame : frames) alone.push_back(seen_by(stage, {frame}).at(0));
  std::vector<Findings> findings(frames.size());
  const std::array<size_t, 5> ends = {0, 1, 1, 6, 7};
  for (size_t k = 1; k < ends.size(); ++k) {
    const size_t count = ends.at(k) - ends.at(k - 1);
    stage.submit(std::span(frames).subspan(ends.at(k - 1), count),
                 std::span(findings).subspan(ends.at(k - 1), count));
  }
  for (const size_t end : std::span(ends).subspan(1)) {
    stage.finish();
    EXPECT_EQ(values_in(std::span(findings).first(end)), Values(alone.begin(), alone.begin() + end));
  }
}

TEST(Batches, ClearingEmptiesFindingsAndKeepsTheirMemory) {
  std::vector<Findings> findings(3, {.objects = std::vector<Object>(5), .raw = {{}}});
  Mirror().on("cpu").clear(findings);
  for (const Findings& one : findings) {
    EXPECT_TRUE(one.objects.empty() && one.raw.empty());
    EXPECT_GE(one.objects.capacity(), 5);
  }
}

TEST(Batches, EachSubmissionGetsItsOwnResults) {
  for (const std::string_view axes : {"n 3 6 8", "3 3 6 8"}) {
    Stage stage = Mirror(axes).on("cpu");
    expect_each_submission_to_get_its_own(stage);
  }
}

TEST(Painter, CompilesWithTheOldestNvrtcAndSpillsNothing) {
  const std::optional<cuda::Nvrtc> compiler = cuda::installed_compiler("nvrtc12");
  if (!compiler) GTEST_SKIP() << "skipped: .venv/nvrtc12 is missing; `make test` installs it";
  const std::string source =
      "#include \"types.cuh\"\nusing Element = f16;\nconstexpr int kThreads = 256, kWidth = 960, kHeight = "
      "544;\n"
      "#include \"paint_crops.cuh\"\n";
  EXPECT_THAT(compiler->compile(source, 75).log, HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"));
}

class OnGpu : public cuda::DeviceTest {
 protected:
  static void expect_the_cpus_values(Mirror& mirror, const Findings& earlier = {}) {
    std::vector<Picture> pictures = pictures_of_every_kind();
    Stage cpu = mirror.on("cpu");
    Stage gpu = mirror.on("cuda");
    std::vector<Frame> frames = frames_of(pictures);
    const Values expected = seen_by(cpu, frames, earlier);
    ASSERT_GE(expected.size(), frames.size());
    EXPECT_EQ(seen_by(gpu, frames, earlier), expected);
    for (size_t k = 1; k < frames.size(); ++k) frames[k] = pictures[k].uploaded(gpu.engine());
    EXPECT_EQ(seen_by(gpu, frames, earlier), expected);
  }
};

TEST_F(OnGpu, LetterboxedFloatsEqualTheCpusAndASecondStartCompilesNothing) {
  Mirror mirror;
  mirror.config.maintain_aspect_ratio = mirror.config.symmetric_padding = true;
  mirror.config.scaling_filter = ScalingFilter::bilinear;
  mirror.config.scale_factor = 0.017F;
  mirror.config.offsets = {123.675F, 116.28F, 103.53F};
  expect_the_cpus_values(mirror);

  mirror.log.clear();
  const long compiled = compilations();
  Stage again = mirror.on("cuda");
  EXPECT_THAT(mirror.log, HasSubstr("reusing the engine"));
  EXPECT_EQ(compilations(), compiled);
  expect_each_submission_to_get_its_own(again);
}

TEST_F(OnGpu, HalvesWithChannelsLastAndAMeanPictureEqualTheCpus) {
  Mirror mirror("n 6 8 3", DType::f16);
  std::string means = "P6\n8 6\n255\n";
  for (int k = 0; k < 3 * 48; ++k) means += static_cast<char>(k * 7);
  mirror.config.mean_file = mirror.scratch.write("mean.ppm", means);
  mirror.config.color_format = ColorFormat::bgr;
  mirror.config.scale_factor = 1.0F / 255;
  expect_the_cpus_values(mirror);
}

TEST_F(OnGpu, GrayBytesOfMoreObjectsThanOneLaunchTakesEqualTheCpus) {
  Mirror mirror("n 1 6 8", DType::u8);
  mirror.config.color_format = ColorFormat::gray;
  mirror.config.on_objects = true;
  mirror.config.batch_size = 40;
  Findings earlier;
  for (const float k : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10})
    earlier.objects.push_back({.box = {k, 5 - k / 2, 2 + k, 4 + k}});
  expect_the_cpus_values(mirror, earlier);
}

}  // namespace
}  // namespace camshaft::video
