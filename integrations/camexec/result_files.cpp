#include "result_files.h"

#include <algorithm>
#include <cctype>

#include "camshaft/file.h"
#include "cli/files.h"
#include "cli/text.h"
#include "log.h"

namespace camshaft::camexec {
namespace {

namespace fs = std::filesystem;

struct Role {
  std::string_view flag;
  fs::path path;
};

std::vector<Role> files_read(const Settings& settings) {
  std::vector<Role> roles = {
      {"--onnx", settings.onnx}, {"--loadEngine", settings.load_engine}, {"--calib", settings.calibration}};
  for (const fs::path& plugin : settings.plugins) roles.push_back({"--plugins", plugin});
  for (const auto& [name, file] : settings.input_files) roles.push_back({"--loadInputs", parse_path(file)});
  for (const auto& [name, file] : settings.reference_files)
    roles.push_back({"--loadRefOutputs", parse_path(file)});
  return roles;
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code unknown;
  if (a.empty() || b.empty() || fs::is_other(a, unknown)) return false;  // Many may go to /dev/null.
  const fs::path resolved = fs::weakly_canonical(fs::absolute(a), unknown);
  return fs::equivalent(a, b, unknown) ||
         (!resolved.empty() && resolved == fs::weakly_canonical(fs::absolute(b), unknown));
}

const Role* role_of(const fs::path& path, std::span<const Role> roles) {
  const auto found =
      std::ranges::find_if(roles, [&](const Role& role) { return is_same_file(path, role.path); });
  return found != roles.end() ? &*found : nullptr;
}

std::string raw_file_name(const NamedTensor& named, std::string_view side) {
  std::string name = fmt::format("{}.{}.", named.name, side);
  for (const int64_t size : named.tensor.shape()) name += fmt::format("{}.", size);
  name += fmt::format("{}.raw", type_name(named.tensor.dtype()));
  const auto is_foreign = [](unsigned char letter) {
    return std::isalnum(letter) == 0 && std::string_view("._-,").find(letter) == std::string_view::npos;
  };
  std::ranges::replace_if(name, is_foreign, '_');
  return name;
}

}  // namespace

void require_safe_results(const Settings& settings) {
  std::vector<Role> roles = files_read(settings);
  for (const Role& result : std::initializer_list<Role>{{"--saveEngine", settings.save_engine},
                                                        {"--exportTimes", settings.times_file},
                                                        {"--exportOutput", settings.output_file},
                                                        {"--exportProfile", settings.profile_file},
                                                        {"--exportLayerInfo", settings.layers_file}}) {
    if (result.path.empty()) continue;
    if (const Role* const other = role_of(result.path, roles)) {
      throw cli::bad_argument("{} would overwrite the file of {}", result.flag, other->flag)
          .within(result.path.string())
          .hint("choose another name");
    }
    cli::require_writable_file(result.path, result.flag == "--saveEngine" ? "model.engine" : "report.json");
    roles.push_back(result);
  }
}

void dump_raw(std::span<const NamedTensor> tensors, std::string_view side, const Settings& settings) {
  const std::vector<Role> roles = files_read(settings);
  for (const NamedTensor& named : tensors) {
    const std::string name = raw_file_name(named, side);
    if (const Role* const other = role_of(name, roles)) {
      warn("{} is left as it is, because {} reads it", name, other->flag);
      continue;
    }
    replace_file(name, {reinterpret_cast<const char*>(named.tensor.data()), named.tensor.bytes()});
    info("Wrote {} {} to {}", side, named.name, name);
  }
}

}  // namespace camshaft::camexec
