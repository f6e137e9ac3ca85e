#include "calibration/cache.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "camshaft/calibration.h"
#include "media/lines.h"

namespace camshaft::calibration {
namespace {

constexpr float largest_level = 127;
/// TensorRT writes a scale of zero, or nearly, for a tensor that was always zero.
constexpr float least_scale = 1e-28F;
constexpr size_t hex_digits = 8;

// These are part of the file format.
constexpr std::string_view header_start = "TRT-";
constexpr std::string_view own_mark = "(Camshaft) ";
constexpr std::string_view low_key = "low";
constexpr std::string_view high_key = "high";
constexpr auto provenance_keys = std::to_array<std::pair<std::string_view, std::string Provenance::*>>({
    {"model", &Provenance::model},
    {"data", &Provenance::data},
    {"preparation", &Provenance::preparation},
    {"method", &Provenance::method},
});

struct Entry {
  std::string_view name;
  float value = 0;
  size_t digits = 0;
};

/// Names may hold colons, so the last one counts.
std::optional<Entry> entry_in(std::string_view line) {
  const size_t colon = line.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view digits = media::trimmed(line.substr(colon + 1));
  uint32_t bits = 0;
  const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), bits, 16);
  if (fault != std::errc() || end != digits.end()) return std::nullopt;
  return Entry{line.substr(0, colon), std::bit_cast<float>(bits), digits.size()};
}

std::string line_for(std::string_view name, float value) {
  return fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(value));
}

std::string own_line(std::string_view key, std::string_view subject, float value) {
  return line_for(fmt::format("{}{} {}", own_mark, key, subject), value);
}

bool is_header(std::string_view line) {
  line = media::trimmed(line);
  return line.starts_with(header_start) && line.find("Calibration") != std::string_view::npos &&
         line.find_first_of(":./") == std::string_view::npos;
}

Error damaged_line(const media::Line& line, std::string_view fault) {
  constexpr size_t most_shown = 120;
  return file_error("line {} of the calibration cache {}", line.number, fault)
      .detail(in_quotes(line.text.substr(0, most_shown)))
      .hint("each line is a tensor's name, a colon and eight hexadecimal digits, as in \"images: 3c010204\"");
}

class CacheReader {
 public:
  void take(const media::Line& line, bool is_last) {
    cache_.text += line.text + '\n';
    if (is_header(line.text)) return;
    const std::optional<Entry> entry = entry_in(line.text);
    if (!entry) throw damaged_line(line, "is not an entry");
    if (is_last && entry->digits < hex_digits && entry->value != 0) throw damaged_line(line, "is cut short");
    if (entry->name.starts_with(own_mark)) {
      take_own(entry->name.substr(own_mark.size()), entry->value);
      return;
    }
    if (entry->value < 0) throw damaged_line(line, "has a negative scale");
    const float magnitude = entry->value * largest_level;
    if (!std::isfinite(magnitude) || entry->value < least_scale) return;
    const passes::Range range = {-magnitude, magnitude};
    if (cache_.ranges.emplace(entry->name, range).first->second != range)
      throw damaged_line(line, "gives a tensor a second, different scale");
  }

  Cache finish() && {
    for (auto& [name, range] : cache_.ranges) {
      // One end always stays at the scale, so a scale that was edited by hand counts.
      if (const auto low = lows_.find(name); low != lows_.end()) {
        range.low = std::max(range.low, low->second);
      } else if (const auto high = highs_.find(name); high != highs_.end()) {
        range.high = std::min(range.high, high->second);
      }
    }
    return std::move(cache_);
  }

 private:
  /// Keys that only a later release knows are skipped.
  void take_own(std::string_view name, float value) {
    const std::string_view key = name.substr(0, name.find(' '));
    const std::string subject(name.substr(std::min(key.size() + 1, name.size())));
    if (key == low_key && value <= 0) lows_[subject] = value;
    if (key == high_key && value >= 0) highs_[subject] = value;
    for (const auto& [known, member] : provenance_keys) {
      if (key != known) continue;
      if (!cache_.provenance) cache_.provenance.emplace();
      (*cache_.provenance).*member = subject;
    }
  }

  Cache cache_;
  std::map<std::string, float> lows_;
  std::map<std::string, float> highs_;
};

}  // namespace

bool Cache::recognises(std::string_view content) {
  if (!media::is_text(content)) return false;
  const std::vector<media::Line> lines = media::lines_of(content);
  if (lines.empty()) return false;
  const std::optional<Entry> entry = entry_in(lines[0].text);
  return is_header(lines[0].text) || (entry && entry->digits == hex_digits);
}

bool Cache::is_ours(std::string_view content) {
  return std::ranges::any_of(media::lines_of(content),
                             [](const media::Line& line) { return line.text.starts_with(own_mark); });
}

Cache Cache::parse(std::string_view content) {
  const std::vector<media::Line> lines = media::lines_of(content);
  CacheReader reader;
  for (const media::Line& line : lines) reader.take(line, &line == &lines.back());
  return std::move(reader).finish();
}

Cache Cache::of(const passes::Ranges& ranges, const Provenance& provenance) {
  // TensorRT takes a cache only for the kind of calibrator that its header names.
  const bool is_min_max = provenance.method == name_of(CalibrationMethod::min_max);
  std::string text =
      fmt::format("{}100300-{}\n", header_start, is_min_max ? "MinMaxCalibration" : "EntropyCalibration2");
  for (const auto& [key, member] : provenance_keys) text += own_line(key, provenance.*member, 1);
  std::string ends;
  for (const auto& [name, range] : ranges) {
    const bool fits_a_line = name.find_first_of("\r\n") == std::string::npos && media::is_text(name);
    const float scale = range.magnitude() / largest_level;
    if (!fits_a_line || name.starts_with(own_mark) || scale < least_scale) continue;
    text += line_for(name, scale);
    if (-range.low < range.high) ends += own_line(low_key, name, range.low);
    if (-range.low > range.high) ends += own_line(high_key, name, range.high);
  }
  return parse(text + ends);
}

}  // namespace camshaft::calibration
