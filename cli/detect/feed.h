// Batches of frames, taken in turn from several sources.
#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "console.h"
#include "detect/source.h"

namespace camshaft::cli {

class Feed {
 public:
  struct Track;

  struct Item {
    std::shared_ptr<Track> track;
    std::string source;
    int64_t index = 0;  ///< Among the frames of its source.
    DecodedFrame decoded;
  };

  /// Checks what it can without decoding. With a `copies` folder, each file gets a copy there.
  Feed(const std::vector<std::filesystem::path>& files, const std::filesystem::path& copies,
       Console& console);

  /// Up to `count` frames, and none once every source has ended. A source that fails is reported and dropped.
  /// The copies of those that had ended before this call now take their names.
  std::vector<Item> next_batch(size_t count);
  void append_to_copy(const Item& item);

  [[nodiscard]] size_t failures() const { return failures_; }

 private:
  template <class Work>
  void attempt(Track& track, const Work& work);
  void open_more(size_t count);
  void commit_copies();

  Console& console_;
  std::deque<std::shared_ptr<Track>> waiting_;
  std::deque<std::shared_ptr<Track>> reading_;
  std::vector<std::shared_ptr<Track>> ended_;
  size_t failures_ = 0;
};

}  // namespace camshaft::cli
