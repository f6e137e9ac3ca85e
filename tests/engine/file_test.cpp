// Engine files: what lasts, and what is refused.
#include "base/file.h"
#include "cases.h"
#include "engine/container.h"

namespace camshaft::testing {
namespace {

class EngineFile : public ::testing::Test {
 protected:
  EngineFile() {
    build(aliases.model(), {.device = "cpu",
                            .precision = Precision::fp16,
                            .shapes = {{"in_0", ShapeRange::parse("1..2..9x3")}},
                            .metadata = {{"task", "detect"}, {"stride", "32"}},
                            .on_log = [](Severity, std::string_view) {}})
        .save(path);
  }

  /// The one message with which every way of opening a file refuses this content.
  [[nodiscard]] std::string refusal(std::string_view content) const {
    std::filesystem::remove(scratch / "bad");  // Some file systems flush a file that is overwritten.
    const std::filesystem::path bad = scratch.write("bad", content);
    const std::string message = error_from(Error::Kind::file, [&] { load(bad); });
    EXPECT_EQ(error_from(Error::Kind::file, [&] { build(bad); }), message);
    EXPECT_EQ(error_from(Error::Kind::file, [&] { open(bad); }), message);
    EXPECT_THAT(message, AllOf(HasSubstr(bad.string()), HasSubstr("hint: ")));
    return message;
  }

  [[nodiscard]] std::vector<engine::Section> sections() const { return engine::unpack(map_file(path)); }

  Scratch scratch;
  std::filesystem::path path = scratch / "a.engine";
  Log log;
};

TEST_F(EngineFile, KeepsOptionsAndMetadataAndLoadsQuietly) {
  const Engine engine = load(path, log.watching({.device = "cpu", .metadata = {{"stride", "64"}}}));
  EXPECT_THAT(log.warnings, IsEmpty());
  EXPECT_THAT(engine.inputs().at(0).usual_shape(), ElementsAre(2, 3));
  EXPECT_EQ(engine.metadata(), (std::map<std::string, std::string>{{"stride", "64"}, {"task", "detect"}}));
  aliases.expect_answers(engine);
  aliases.expect_answers(build(path, {.device = "cpu"}), 1);
  EXPECT_TRUE(is_engine_file(path));
  EXPECT_FALSE(is_engine_file(aliases.model()));
}

TEST_F(EngineFile, SavingOverItselfChangesNothing) {
  const std::string before = content_of(path);
  const Engine engine = open(path, {.device = "cpu"});
  engine.save(path);
  engine.save(path);
  EXPECT_EQ(content_of(path), before);
  aliases.expect_answers(engine);
}

TEST_F(EngineFile, OnlyOptionsThatDifferAreNews) {
  Options options = log.watching();
  options.shapes = {{"in_0", ShapeRange::parse("1..2..9x3")}, {"unused", ShapeRange::fixed({1})}};
  load(path, options);
  EXPECT_THAT(log.warnings, IsEmpty());

  options.shapes["in_0"] = ShapeRange::fixed({5, 3});
  EXPECT_EQ(describe(load(path, options).inputs().at(0)), "f32[5,3]");
  EXPECT_THAT(log.warnings, HasSubstr("built with input \"in_0\" as 1..2..9x3, not 5x3; planning again"));
}

TEST_F(EngineFile, TruncationAnywhereIsNamed) {
  const std::string whole = content_of(path);
  for (size_t size = 1; size < whole.size() && !HasFailure(); ++size)
    EXPECT_THAT(refusal(whole.substr(0, size)), HasSubstr("truncated")) << size;
}

TEST_F(EngineFile, AnyAlteredByteIsNamed) {
  const std::string whole = content_of(path);
  for (size_t offset = 0; offset < whole.size() && !HasFailure(); ++offset) {
    std::string altered = whole;
    altered[offset] = static_cast<char>(altered[offset] ^ 1 << offset % 8);
    EXPECT_THAT(refusal(altered), HasSubstr("altered")) << offset;
  }
  EXPECT_THAT(refusal(whole + '\n'), HasSubstr("altered"));
  EXPECT_THAT(refusal(std::string(whole).erase(whole.find('\r'), 1)), HasSubstr("binary mode"));
}

TEST_F(EngineFile, ChecksumsSpanChunksAndPieces) {
  std::vector<engine::Section> parts = sections();
  const Blob filler = Blob::copy_of(std::string(700'001, 'x'));
  parts.push_back({"filler", {filler, {}, filler, filler, filler, filler}});
  write_file_atomically(path, engine::pack(parts));
  EXPECT_EQ(sections().back().pieces.at(0).size(), 5 * filler.size());
  for (const size_t offset : {size_t{1} << 20, size_t{2'500'000}, size_t{3'500'000}})
    EXPECT_THAT(refusal(std::string(map_file(path).text()).replace(offset, 1, "y")), HasSubstr("altered"));
}

TEST_F(EngineFile, WhatALaterReleaseAddsIsSkipped) {
  std::vector<engine::Section> parts = sections();
  ByteWriter later;
  for (const std::string text : {"power", "15W", "precision", "fp4"}) later(text);
  std::ranges::find(parts, "options", &engine::Section::name)->pieces = later.finish();
  parts.insert(parts.begin(), {"calibration", {Blob::copy_of("scales")}});
  write_file_atomically(path, engine::pack(parts));
  aliases.expect_answers(load(path, log.watching()));
  EXPECT_THAT(log.warnings, AllOf(HasSubstr("\"power\" = \"15W\""), HasSubstr("\"fp4\"")));
}

TEST_F(EngineFile, ALaterFormatIsNamed) {
  write_file_atomically(path, engine::pack(sections(), engine::format_version + 1));
  EXPECT_THAT(refusal(content_of(path)), AllOf(HasSubstr("newer"), HasSubstr("upgrade Camshaft")));
}

TEST_F(EngineFile, TensorRtEnginesAreNamed) {
  const std::string body(100, '\0');
  const std::string with_header = std::string("\x0e\0\0\0", 4) + R"({"stride": 32})";
  for (const std::string& start : {std::string("ptrt"), std::string("ftrt"), with_header + "ftrt"})
    EXPECT_THAT(refusal(start + body), HasSubstr("a TensorRT engine"));
}

TEST_F(EngineFile, LoadNamesOtherFiles) {
  const auto message = [](const std::filesystem::path& file) {
    return error_from(Error::Kind::file, [&] { load(file); });
  };
  EXPECT_THAT(message(dense.model()), AllOf(HasSubstr("an ONNX model, not an engine"), HasSubstr("build")));
  EXPECT_THAT(message(scratch.write("empty", "")), HasSubstr("is empty"));
  EXPECT_THAT(message(test_data() / "cases/broken/git_lfs_pointer/model.onnx"), HasSubstr("git lfs pull"));
  EXPECT_THAT(message(scratch / "gone"), HasSubstr("No such file"));
}

TEST_F(EngineFile, UltralyticsWouldFindNoJsonHeader) {
  const std::string content = content_of(path);
  int32_t length = 0;
  std::memcpy(&length, content.data(), sizeof(length));
  EXPECT_GT(length, 1'000'000'000);
  EXPECT_LT(content.find('\xff', sizeof(length)), 16U);
}

// This file must load for ever. A change that needs it rewritten would strand every engine already saved.
TEST_F(EngineFile, Format1Loads) {
  const Engine engine = load(test_data() / "format1.engine", log.watching());
  dense.expect_answers(engine);
  EXPECT_EQ(engine.metadata().at("labels"), "a,b,c,d");
  EXPECT_THAT(log.notes, HasSubstr("not fp16"));
  EXPECT_THAT(log.warnings,
              AllOf(HasSubstr("another release of Camshaft (\"0.0.0\""), Not(HasSubstr("ignoring"))));
}

}  // namespace
}  // namespace camshaft::testing
