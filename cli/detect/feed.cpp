#include "detect/feed.h"

#include <algorithm>
#include <set>
#include <utility>

#include "files.h"
#include "text.h"

namespace camshaft::cli {

/// One file on its way through. Its copy has another name until it is complete.
struct Feed::Track {
  std::filesystem::path file;
  bool is_picture = false;
  std::filesystem::path copy;
  std::filesystem::path draft;
  std::unique_ptr<Source> source;  // Null before it is opened, and once it has failed.
  int64_t frames = 0;

  ~Track() { close(); }

  void close() {
    source.reset();
    std::error_code unknown;
    if (!draft.empty()) std::filesystem::remove(std::exchange(draft, {}), unknown);
  }
};

namespace {

constexpr size_t most_open_sources = 32;

void require_readable_source(const std::filesystem::path& file) {
  std::error_code fault;
  const auto status = std::filesystem::status(file, fault);
  if (is_regular_file(status)) return;
  const std::string name = printable(file.string());
  if (is_directory(status)) {
    throw bad_file("this is a folder")
        .within(name)
        .hint(fmt::format("name the files in it, as in {}", printable((file / "*.jpg").string())));
  }
  if (exists(status) || file.string().find("://") != std::string::npos) {
    throw bad_file("this is not a file")
        .within(name)
        .hint("for a camera, a pipe or a stream, use the GStreamer element camshaftinfer");
  }
  throw bad_file("cannot read the file: {}", fault.message()).within(name);
}

/// Files of one name from different folders get numbers.
class CopyNames {
 public:
  CopyNames(const std::vector<std::filesystem::path>& files, std::filesystem::path folder)
      : folder_(std::move(folder)) {
    for (const auto& file : files) inputs_.insert(canonical(file));
  }

  std::filesystem::path name_for(const std::filesystem::path& file, const std::string& extension) {
    std::string name = file.stem().string() + extension;
    for (int number = 2; !taken_.insert(name).second; ++number)
      name = fmt::format("{}-{}{}", file.stem().string(), number, extension);
    std::filesystem::path copy = folder_ / name;
    if (inputs_.contains(weakly_canonical(absolute(copy)))) {
      throw bad_argument("the annotated copy would overwrite the source {}", printable(copy.string()))
          .hint("give --annotate another folder");
    }
    if (is_directory(folder_)) require_writable_file(copy, name);
    return copy;
  }

 private:
  std::filesystem::path folder_;
  std::set<std::filesystem::path> inputs_;
  std::set<std::string> taken_;
};

}  // namespace

Feed::Feed(const std::vector<std::filesystem::path>& files, const std::filesystem::path& copies,
           Console& console)
    : console_(console) {
  std::ranges::for_each(files, require_readable_source);
  CopyNames names(files, copies);
  for (const auto& file : files) {
    Track& track = *waiting_.emplace_back(std::make_shared<Track>());
    track.file = file;
    track.is_picture = is_regular_picture(file);
    at_place(printable(file.string()), [&] {
      const VideoModule* const module = track.is_picture ? nullptr : &video_module();
      if (!copies.empty()) track.copy = names.name_for(file, module ? module->copy_extension() : ".png");
    });
  }
  if (!copies.empty()) prepare_folder(copies);
}

template <class Work>
void Feed::attempt(Track& track, const Work& work) {
  try {
    at_place(printable(track.file.string()), work);
  } catch (const Error& error) {
    console_.clear_bar();
    fmt::print(stderr, "error: {}\n", error.what());
    track.close();
    ++failures_;
  }
}

void Feed::open_more(size_t count) {
  for (; !waiting_.empty() && reading_.size() < std::min(count, most_open_sources); waiting_.pop_front()) {
    Track& track = *waiting_.front();
    if (!track.copy.empty()) track.draft = track.copy.string() + ".partial";
    const SourceRequest request{track.file, track.draft, [this, &track](const std::string& warning) {
                                  console_.log(Severity::warning,
                                               printable(track.file.string() + ": " + warning));
                                }};
    attempt(track, [&] {
      track.source = track.is_picture ? open_picture(request) : video_module().open(request);
      reading_.push_back(waiting_.front());
    });
  }
}

std::vector<Feed::Item> Feed::next_batch(size_t count) {
  commit_copies();
  std::vector<Item> batch;
  for (open_more(count); batch.size() < count && !reading_.empty(); open_more(count)) {
    const std::shared_ptr<Track> track = std::move(reading_.front());
    reading_.pop_front();
    if (!track->source) continue;
    attempt(*track, [&] {
      if (std::optional<DecodedFrame> decoded = track->source->read()) {
        batch.push_back({track, track->file.string(), track->frames++, std::move(*decoded)});
        reading_.push_back(track);
        return;
      }
      if (track->frames == 0) throw bad_file("the video has no frames");
      ended_.push_back(track);
    });
  }
  if (batch.empty()) commit_copies();
  return batch;
}

void Feed::append_to_copy(const Item& item) {
  Track& track = *item.track;
  if (track.source) attempt(track, [&] { track.source->append_to_copy(item.decoded); });
}

void Feed::commit_copies() {
  for (const std::shared_ptr<Track>& track : std::exchange(ended_, {})) {
    if (!track->source || track->copy.empty()) continue;
    attempt(*track, [&] {
      track->source->finish_copy();
      std::error_code fault;
      std::filesystem::rename(track->draft, track->copy, fault);
      if (fault) throw bad_file("cannot write {}: {}", printable(track->copy.string()), fault.message());
      console_.log(track->is_picture ? Severity::debug : Severity::info,
                   "wrote " + printable(track->copy.string()));
    });
  }
}

}  // namespace camshaft::cli
