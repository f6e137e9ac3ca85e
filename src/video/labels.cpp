#include "video/labels.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/file.h"
#include "base/text.h"
#include "camshaft/media.h"
#include "media/lines.h"
#include "video/setting.h"

namespace camshaft::video {
namespace {

/// "#", "#1" and "player #7" are labels.
std::string_view labels_on(std::string_view line) {
  line = media::trimmed(line);
  const auto next = static_cast<unsigned char>(line.size() > 1 && line[0] == '#' ? line[1] : 0);
  if (std::isspace(next) != 0 || std::isalpha(next) != 0 || next == '#') return {};
  return line.substr(0, std::min(line.find(" # "), line.find("\t# ")));
}

/// A detector's file has a class on each line and a classifier's an attribute, but people mix the two forms
/// up.
Labels arranged_labels(const Config& config, size_t output_count) {
  const Labels& lines = config.labels;
  const bool has_class_on_each_line =
      config.network_type == NetworkType::detector
          ? lines.size() > 1
          : output_count == 1 &&
                std::ranges::all_of(lines, [](const auto& fields) { return fields.size() <= 1; });
  if (!has_class_on_each_line) return lines;
  std::vector<std::string> classes;
  for (const std::vector<std::string>& fields : lines) classes.push_back(fields.empty() ? "" : fields[0]);
  return {classes};
}

/// 0 if it is not known before a run.
int64_t classes_in(const Port& output) {
  int64_t count = output.axes.size() > 1 ? 1 : 0;
  for (size_t axis = 1; axis < output.axes.size(); ++axis)
    count *= std::max<int64_t>(output.axes[axis].size, 0);
  return count;
}

}  // namespace

Labels read_labels(const std::filesystem::path& path) {
  const Blob content = map_file(path);
  const std::optional<std::string> text =
      media::is_text(content.text()) ? decode_text(content.text()) : std::nullopt;
  if (!text) throw file_error("this is not a text file").within(path.string());
  Labels labels;
  for (const media::Line& line : media::lines_of(*text)) {
    if (const std::string_view own = labels_on(line.text); !own.empty()) labels.push_back(fields_of(own));
  }
  return labels;
}

Labels labels_for(const Config& config, std::span<const Port> outputs, const Reporter& reporter) {
  if (config.labels.empty()) return {};
  Labels labels = arranged_labels(config, outputs.size());
  const auto compare = [&](size_t attribute, int64_t classes, const std::string& owner) {
    const size_t count = attribute < labels.size() ? labels[attribute].size() : 0;
    if (classes == 0 || std::cmp_equal(count, classes)) return;
    reporter.warn("{}: the file has {} label{} for the {} classes of {}, so results may be misnamed",
                  place_of(config, "labelfile-path"), count, count == 1 ? "" : "s", classes, owner);
  };
  if (config.network_type == NetworkType::detector) compare(0, config.class_count, "num-detected-classes");
  if (config.network_type == NetworkType::classifier && config.classifier_parser.empty()) {
    for (size_t k = 0; k < outputs.size(); ++k)
      compare(k, classes_in(outputs[k]), "output " + in_quotes(outputs[k].name));
  }
  return labels;
}

}  // namespace camshaft::video
