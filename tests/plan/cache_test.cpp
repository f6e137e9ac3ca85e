#include "plan/cache.h"

#include <gmock/gmock.h>

#include "camshaft/options.h"
#include "support/scratch.h"

namespace camshaft::plan {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

std::optional<std::string> text_in(const Cache& cache, const std::string& key) {
  const std::optional<Blob> found = cache.find(digest_of(key));
  return found ? std::optional(std::string(found->text())) : std::nullopt;
}

std::string warnings_on_preparing(const Cache& cache) {
  std::string warnings;
  cache.prepare(Reporter(Options{.on_log = [&](Severity, std::string_view line) { warnings += line; }}));
  return warnings;
}

class Caching : public ::testing::Test {
 protected:
  /// Gives the entry's file.
  fs::path store(const std::string& key, const std::string& content) {
    cache_.store(digest_of(key), Blob::copy_of(content));
    return scratch_ / (digest_of(key).str() + ".camshaft-cache");
  }

  static void age(const fs::path& file, std::chrono::hours by) {
    fs::last_write_time(file, fs::last_write_time(file) - by);
  }

  testing::Scratch scratch_;
  Cache cache_{scratch_.folder()};
};

TEST_F(Caching, FindsWhatWasStoredLast) {
  store("a", "old");
  store("a", "new");
  store("empty", "");
  EXPECT_EQ(text_in(Cache(scratch_.folder()), "a"), "new");
  EXPECT_EQ(text_in(cache_, "empty"), "");
  EXPECT_EQ(text_in(cache_, "b"), std::nullopt);
  EXPECT_EQ(scratch_.entries(), 2);
}

TEST_F(Caching, ADamagedEntryIsMissingUntilItIsStoredAgain) {
  const fs::path file = store("a", "content");
  const std::string whole = testing::content_of(file);
  std::vector<std::string> damaged = {whole + '\0', testing::content_of(store("b", "content"))};
  for (size_t place = 0; place < whole.size(); ++place) {
    damaged.push_back(whole.substr(0, place));
    damaged.emplace_back(whole)[place] ^= 1;
  }
  for (const std::string& bytes : damaged) {
    scratch_.write(file.filename().string(), bytes);
    EXPECT_EQ(text_in(cache_, "a"), std::nullopt) << bytes;
  }
  store("a", "content");
  EXPECT_EQ(text_in(cache_, "a"), "content");
}

TEST_F(Caching, TrimmingRemovesWhatWasUsedLongestAgo) {
  age(store("oldest, but used again", "1"), 3h);
  age(store("old", "2"), 2h);
  const fs::path young = store("young", "3");
  age(young, 1h);
  EXPECT_EQ(text_in(cache_, "oldest, but used again"), "1");

  cache_.trim(3 * fs::file_size(young));
  EXPECT_EQ(scratch_.entries(), 3);
  cache_.trim(2 * fs::file_size(young));
  EXPECT_EQ(text_in(cache_, "old"), std::nullopt);
  EXPECT_EQ(scratch_.entries(), 2);
}

TEST_F(Caching, TrimmingTouchesOnlyItsOwnFiles) {
  const fs::path entry = store("a", "content");
  fs::create_directory(scratch_ / "folder.camshaft-cache");
  const std::array others = {scratch_.write("notes.txt", "mine"),
                             scratch_.write("a.camshaft-cache.bak", "mine"),
                             scratch_.write("folder.camshaft-cache/b.camshaft-cache", "mine")};
  cache_.trim(0);
  EXPECT_FALSE(fs::exists(entry));
  for (const fs::path& other : others) EXPECT_EQ(testing::content_of(other), "mine") << other;
}

TEST_F(Caching, MakesAPrivateFolder) {
  EXPECT_EQ(warnings_on_preparing(Cache(scratch_ / "new/cache")), "");
  EXPECT_EQ(fs::status(scratch_ / "new/cache").permissions(), fs::perms::owner_all);
}

TEST_F(Caching, KeepsNothingWithoutAWritableFolder) {
  const fs::path blocked = scratch_.write("file", "mine") / "cache";  // Permissions would not stop root.
  EXPECT_THAT(warnings_on_preparing(Cache(blocked)),
              ::testing::HasSubstr("cannot write to the cache " + blocked.string()));
  EXPECT_EQ(warnings_on_preparing(Cache("")), "");
  for (const Cache& cache : {Cache(blocked), Cache("")}) {
    cache.store(digest_of(std::string("a")), Blob::copy_of("content"));
    EXPECT_EQ(text_in(cache, "a"), std::nullopt);
    cache.trim(0);
  }
  EXPECT_EQ(testing::content_of(scratch_ / "file"), "mine");
}

}  // namespace
}  // namespace camshaft::plan
