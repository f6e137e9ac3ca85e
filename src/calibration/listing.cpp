#include "calibration/listing.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "camshaft/media.h"
#include "media/arrays.h"
#include "media/lines.h"

namespace camshaft::calibration {
namespace {

namespace fs = std::filesystem;

constexpr auto picture_extensions = std::to_array<std::string_view>({".jpg", ".jpeg", ".png"});
constexpr auto array_extensions = std::to_array<std::string_view>({".npy", ".npz"});
constexpr auto unread_extensions = std::to_array<std::string_view>(
    {".bmp", ".gif", ".webp", ".tif", ".tiff", ".heic", ".avif", ".ppm", ".pgm"});
constexpr std::string_view what_is_read = "calibration reads JPEG and PNG pictures, and .npy and .npz files";

bool has_extension(const fs::path& path, std::span<const std::string_view> extensions) {
  return std::ranges::count(extensions, lower_case(path.extension())) > 0;
}

bool holds_arrays(std::string_view content) { return is_npy(content) || media::is_npz(content); }

Error unreadable_sample(const fs::path& path, std::string_view content) {
  return file_error("{}", content.empty() ? "the file is empty"
                                          : "this is neither a picture nor an array that can be read")
      .within(path.string())
      .hint(fmt::format("{}; mend or remove this one", what_is_read));
}

std::string first_of(const Files& files) {
  const std::string name = in_quotes(files[0].string());
  return files.size() == 1 ? name : fmt::format("{} and {} more", name, files.size() - 1);
}

/// In order, from its subfolders too. Hidden files are left out: macOS puts a "._a.jpg" beside each "a.jpg".
Files files_under(const fs::path& folder) {
  Files files;
  try {
    for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (std::error_code unknown; !entry->is_directory(unknown) && !entry->is_other(unknown)) {
        files.push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw file_error("cannot list the folder: {}", error.code().message()).within(folder.string());
  }
  std::ranges::sort(files);
  return files;
}

/// Null for a file that cannot be opened, unless its name promises a sample.
Blob content_if_readable(const fs::path& file, bool is_promised) {
  try {
    return map_file(file);
  } catch (const Error&) {
    if (is_promised) throw;
    return {};
  }
}

Files samples_in_folder(const fs::path& folder, const Reporter& reporter) {
  Files pictures;
  Files arrays;
  Files unread;
  Files strays;
  for (const fs::path& file : files_under(folder)) {
    const bool is_promised = has_extension(file, picture_extensions) || has_extension(file, array_extensions);
    const Blob content = content_if_readable(file, is_promised);
    if (is_picture(content.text())) {
      pictures.push_back(file);
    } else if (holds_arrays(content.text())) {
      arrays.push_back(file);
    } else if (is_promised) {
      throw unreadable_sample(file, content.text());
    } else {
      (has_extension(file, unread_extensions) ? unread : strays).push_back(file);
    }
  }
  if (pictures.empty() && arrays.empty()) {
    strays.insert(strays.begin(), unread.begin(), unread.end());
    throw file_error("{}", strays.empty()
                               ? "the calibration folder is empty"
                               : "the calibration folder has no pictures or arrays, only " + first_of(strays))
        .within(folder.string())
        .hint(std::string(what_is_read));
  }
  if (!unread.empty()) reporter.warn("skipping {}: {}", first_of(unread), what_is_read);
  if (!strays.empty()) reporter.info("skipping {}: neither a picture nor an array", first_of(strays));
  // The fewer are strays too, such as labels.npy among pictures or a plot among arrays.
  const bool of_pictures = pictures.size() >= arrays.size();
  if (const Files& fewer = of_pictures ? arrays : pictures; !fewer.empty()) {
    reporter.warn("skipping {}, since the folder is mostly {}; a list can name both kinds", first_of(fewer),
                  of_pictures ? "pictures" : "arrays");
  }
  return of_pictures ? pictures : arrays;
}

/// What a line may mean: itself first, and then what Windows or a shell makes of a path.
std::vector<std::string> spellings_of(std::string_view line) {
  std::string_view bare = media::trimmed(line);
  if (bare.size() > 2 && bare.front() == bare.back() && bare.find_first_of("\"'") == 0)
    bare = bare.substr(1, bare.size() - 2);
  std::string slashed(bare);
  std::ranges::replace(slashed, '\\', '/');
  return {std::string(line), std::string(bare), slashed, decode_text(slashed).value_or(slashed)};
}

/// A relative path starts from the list's own folder or, failing that, from the working one.
std::optional<fs::path> file_named_by(std::string_view line, const fs::path& list) {
  for (const fs::path& start : {list.parent_path(), fs::path()}) {
    for (const std::string& spelling : spellings_of(line)) {
      if (std::error_code unknown; fs::exists(start / spelling, unknown)) return start / spelling;
    }
  }
  return std::nullopt;
}

Files samples_in_list(const fs::path& list, std::string_view content, const Reporter& reporter) {
  constexpr size_t most_shown = 200;
  Files files;
  for (const auto& [number, text] : media::lines_of(content)) {
    const std::optional<fs::path> file = file_named_by(text, list);
    if (!file && media::trimmed(text).starts_with('#')) continue;
    if (!file) {
      throw file_error("line {} names {}, but there is no such file", number,
                       in_quotes(text.substr(0, most_shown)))
          .within(list.string())
          .hint(
              "a list has one path on each line, from its own folder or the working one; a cache begins with "
              "TRT-");
    }
    if (fs::is_directory(*file)) {
      std::ranges::move(samples_in_folder(*file, reporter), std::back_inserter(files));
      continue;
    }
    const Blob sample = map_file(*file);
    if (!is_picture(sample.text()) && !holds_arrays(sample.text()))
      throw unreadable_sample(*file, sample.text()).within(fmt::format("{}, line {}", list.string(), number));
    files.push_back(*file);
  }
  if (files.empty()) {
    throw file_error("the file is empty: it names no calibration data and holds no scales")
        .within(list.string());
  }
  return files;
}

}  // namespace

std::variant<Files, Cache> read_source(const fs::path& path, const Reporter& reporter) {
  if (std::error_code unknown; fs::is_directory(path, unknown)) return samples_in_folder(path, reporter);
  const Blob content = map_file(path);
  if (is_picture(content.text()) || holds_arrays(content.text())) return Files{path};
  if (!media::is_text(content.text())) {
    throw file_error("this is neither calibration data, a list of files nor a calibration cache")
        .within(path.string())
        .hint(std::string(what_is_read));
  }
  if (!Cache::recognises(content.text())) return samples_in_list(path, content.text(), reporter);
  try {
    return Cache::parse(content.text());
  } catch (Error& error) {
    throw error.within(path.string());
  }
}

}  // namespace camshaft::calibration
