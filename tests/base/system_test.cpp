// Encoded bytes, files, jobs and progress.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/file.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "base/reporter.h"
#include "camshaft/options.h"
#include "support/scratch.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

struct Record {
  bool flag = false;
  std::vector<std::string> names;
  Blob weights;
  double scale = 0;

  void fields(auto& archive) { archive(flag, names, weights, scale); }
};

Blob encoded(const Record& record) {
  ByteWriter writer;
  writer(record);
  std::string bytes;
  for (const Blob& piece : writer.finish()) bytes += piece.text();
  return Blob::copy_of(bytes);
}

Record sample() { return {true, {"a", "", "bc"}, Blob::copy_of("weights"), 0.5}; }

void write(const fs::path& path, std::string_view text) {
  write_file_atomically(path, std::array{Blob::copy_of(text.substr(0, 1)), Blob::copy_of(text.substr(1))});
}

TEST(Bytes, RecordsComeBackWithBlobsAlignedInPlace) {
  const Blob bytes = encoded(sample());
  ByteReader reader(bytes);
  Record record;
  reader(record);
  EXPECT_TRUE(reader.at_end() && record.flag);
  EXPECT_EQ(record.names, sample().names);
  EXPECT_EQ(record.weights.text(), "weights");
  EXPECT_EQ(record.weights.bytes.data() - bytes.bytes.data(), 64);
  EXPECT_EQ(record.scale, 0.5);
}

TEST(Bytes, EveryShortInputIsAFileError) {
  const Blob bytes = encoded(sample());
  for (size_t size = 0; size < bytes.size(); ++size) {
    Record record;
    EXPECT_THAT(error_from(Error::Kind::file, [&] { ByteReader(bytes.slice(0, size))(record); }),
                HasSubstr("past the end"));
  }
}

TEST(Bytes, AnAbsurdLengthAllocatesNothing) {
  std::vector<int64_t> items;
  error_from(Error::Kind::file, [&] { ByteReader(Blob::copy_of(std::string(16, '\xff')))(items); });
  EXPECT_EQ(items.capacity(), 0U);
}

TEST(Hash, IsXxh3) { EXPECT_EQ(digest_of("").str(), "99aa06d3014798d86001c324468d497f"); }

TEST(File, ReplacingLeavesOneFileAndEarlierMappingsIntact) {
  const Scratch scratch;
  write(scratch / "a", "first");
  const Blob mapped = map_file(scratch / "a");
  write(scratch / "a", "second");
  EXPECT_EQ(mapped.text(), "first");
  EXPECT_EQ(content_of(scratch / "a"), "second");
  EXPECT_EQ(scratch.entries(), 1);
}

TEST(File, ReplacingKeepsLinksAndPermissions) {
  const Scratch scratch;
  constexpr fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(scratch.write("real", "old"), owner_only);
  fs::create_symlink("real", scratch / "link");
  write(scratch / "link", "new");
  EXPECT_TRUE(fs::is_symlink(scratch / "link"));
  EXPECT_EQ(content_of(scratch / "real"), "new");
  EXPECT_EQ(fs::status(scratch / "real").permissions(), owner_only);
}

TEST(File, AWriteThatFailsHalfwayChangesNothing) {
  const Scratch scratch;
  const fs::path path = scratch.write("a", "old");
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tiny = {16, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tiny);
  const std::string message = error_from(Error::Kind::file, [&] { write(path, std::string(100, 'x')); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(message, AllOf(HasSubstr(path.string()), HasSubstr("cannot write")));
  EXPECT_EQ(content_of(path), "old");
  EXPECT_EQ(scratch.entries(), 1);
}

TEST(File, PipesAreWrittenAndReadInOrder) {
  const Scratch scratch;
  ASSERT_EQ(mkfifo((scratch / "pipe").c_str(), 0600), 0);
  const std::string text(200'000, 'x');
  const std::jthread writer([&] { write(scratch / "pipe", text); });
  EXPECT_EQ(map_file(scratch / "pipe").text(), text);
}

TEST(File, ErrorsNameThePathAndTheCause) {
  const Scratch scratch;
  constexpr auto kind = Error::Kind::file;
  EXPECT_THAT(error_from(kind, [&] { map_file(scratch / "gone"); }),
              AllOf(HasSubstr("gone"), HasSubstr("No such file")));
  EXPECT_THAT(error_from(kind, [&] { map_file(scratch.folder()); }), HasSubstr("a folder"));
  EXPECT_THAT(error_from(kind, [&] { write(scratch / "gone/a", "x"); }), HasSubstr("No such file"));
  EXPECT_EQ(map_file(scratch.write("empty", "")).size(), 0U);
}

TEST(Jobs, EachRunsOnceAndOnlyTheCallerReports) {
  std::vector<std::atomic<int>> runs(50);
  const auto caller = std::this_thread::get_id();
  size_t reported = 0;
  const auto report = [&](size_t done) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_GE(done, std::exchange(reported, done));
  };
  run_jobs(runs.size(), 4, [&](size_t job) { ++runs[job]; }, report);
  for (const auto& count : runs) EXPECT_EQ(count, 1);
  EXPECT_EQ(reported, runs.size());
}

TEST(Jobs, CancellingStopsTheRest) {
  const Reporter reporter(Options{.on_progress = [](const Progress& now) { return now.done < 3; }});
  int runs = 0;
  const auto work = [&] {
    run_jobs(10, 1, [&](size_t) { ++runs; }, [&](size_t done) { reporter.progress("counting", done, 10); });
  };
  EXPECT_EQ(error_from(Error::Kind::cancelled, work), "stopped while counting");
  EXPECT_EQ(runs, 3);
}

}  // namespace
}  // namespace camshaft::testing
