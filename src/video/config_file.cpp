#include "video/config_file.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <utility>

#include "base/file.h"
#include "base/text.h"
#include "camshaft/media.h"
#include "media/lines.h"

namespace camshaft::video {
namespace {

std::string line_of(const std::filesystem::path& path, size_t number) {
  return fmt::format("{}, line {}", path.string(), number);
}

/// A # after a blank starts a comment, unless it is in a quoted value. Any other may be part of a file's
/// name.
std::string_view without_comment(std::string_view line) {
  line = media::trimmed(line);
  if (line.starts_with('#') || line.starts_with(';')) return {};
  const auto comment_after = [&](size_t from) {
    return std::min(line.find(" #", from), line.find("\t#", from));
  };
  const size_t value = line.substr(0, comment_after(0)).find_first_not_of("= \t", line.find('='));
  const bool is_quoted = value != std::string_view::npos && (line[value] == '"' || line[value] == '\'');
  return media::trimmed(line.substr(0, comment_after(is_quoted ? line.find(line[value], value + 1) : 0)));
}

std::vector<Group> groups_in_key_file(const std::filesystem::path& path, std::string_view content) {
  std::vector<Group> groups;
  for (const auto& [number, whole] : media::lines_of(content)) {
    const std::string_view text = without_comment(whole);
    if (text.empty()) continue;
    const std::string line = line_of(path, number);
    if (text.starts_with('[') && text.ends_with(']')) {
      groups.push_back({std::string(media::trimmed(text.substr(1, text.size() - 2))), line});
      continue;
    }
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos || equals == 0) {
      throw file_error("expected key=value or [group], but found {}", in_quotes(text.substr(0, 80)))
          .within(line)
          .hint(text.ends_with(':') ? "if this is YAML, end the file's name in .yml"
                                    : "start a comment with #");
    }
    Setting setting(std::string(media::trimmed(text.substr(0, equals))), text.substr(equals + 1), line,
                    path.parent_path());
    if (groups.empty())
      throw file_error("this key is in no group").within(setting.place()).hint("put [property] above it");
    groups.back().settings.push_back(std::move(setting));
  }
  return groups;
}

/// A YAML list stands for its items with semicolons between.
std::optional<std::string> yaml_value(const YAML::Node& node) {
  if (node.IsMap()) return std::nullopt;
  if (!node.IsSequence()) return node.Scalar();
  std::string text;
  for (const YAML::Node& item : node) {
    if (!item.IsScalar()) return std::nullopt;
    text += item.Scalar() + ';';
  }
  return text;
}

/// In UTF-8 with newlines, as the YAML parser needs, and with each line at its own number.
std::string plain_text(std::string_view content) {
  std::string text;
  size_t count = 1;
  for (const auto& [number, line] : media::lines_of(decode_text(content).value_or(std::string(content))))
    text.append(number - std::exchange(count, number), '\n') += line;
  return text;
}

std::vector<Group> groups_in_yaml(const std::filesystem::path& path, std::string_view content) {
  const auto line_at = [&](const YAML::Mark& mark) { return line_of(path, std::max(mark.line, 0) + 1); };
  const auto entries_of = [&](const YAML::Node& node) {
    if (node.IsMap() || node.IsNull()) return node;
    throw file_error("expected a group's name and a colon, with its keys indented below it")
        .within(line_at(node.Mark()))
        .hint("write \"key: value\"; a file of key=value lines must not be named .yml or .yaml");
  };
  std::vector<Group> groups;
  try {
    for (const auto& named : entries_of(YAML::Load(plain_text(content)))) {
      Group& group = groups.emplace_back(Group{named.first.Scalar(), line_at(named.first.Mark())});
      for (const auto& entry : entries_of(named.second)) {
        const std::optional<std::string> value = yaml_value(entry.second);
        group.settings.emplace_back(entry.first.Scalar(), value.value_or(""), line_at(entry.first.Mark()),
                                    path.parent_path());
        if (!value)
          throw file_error("expected a value or a list of values").within(group.settings.back().place());
      }
    }
  } catch (const YAML::Exception& error) {
    throw file_error("this is not valid YAML: {}", error.msg)
        .within(line_at(error.mark))
        .hint(
            "indent a group's keys alike, with spaces; a file of key=value lines must not be named .yml or "
            ".yaml");
  }
  return groups;
}

}  // namespace

std::vector<Group> read_groups(const std::filesystem::path& path) {
  const Blob content = map_file(path);
  if (!media::is_text(content.text())) {
    throw file_error("this is not a text file")
        .within(path.string())
        .hint("give an nvinfer config, which names the model with onnx-file");
  }
  const std::string extension = lower_case(path.extension());
  const bool is_yaml = extension == ".yml" || extension == ".yaml";
  return is_yaml ? groups_in_yaml(path, content.text()) : groups_in_key_file(path, content.text());
}

}  // namespace camshaft::video
