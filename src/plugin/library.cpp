#include "plugin/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "plugin/loader.h"

namespace camshaft::plugin {
namespace {

const CamshaftPlugin& declaration_in(void* handle) {
  const auto entry = reinterpret_cast<decltype(&camshaft_plugin)>(dlsym(handle, "camshaft_plugin"));
  if (entry == nullptr) {
    throw file_error("this library is no Camshaft plugin: it does not export camshaft_plugin")
        .hint(
            "define that function as <camshaft/plugin.h> declares it; a plugin for TensorRT must be ported");
  }
  const CamshaftPlugin* const plugin = entry();
  if (plugin == nullptr) throw file_error("its camshaft_plugin() gave a null pointer");
  if (plugin->abi != CAMSHAFT_PLUGIN_ABI) {
    throw file_error("it was built for plugin ABI {}, and this Camshaft has ABI {}", plugin->abi,
                     CAMSHAFT_PLUGIN_ABI)
        .hint("build it again with this release's <camshaft/plugin.h>");
  }
  return *plugin;
}

/// What its writer knew of a struct. `least` is where the fields end that every plugin has.
template <class Struct>
Struct known_part_of(const Struct& given, size_t least, std::string_view name) {
  if (given.struct_size < least)
    throw file_error("a {0} has a struct_size of {1}", name, given.struct_size)
        .hint(fmt::format("set it to sizeof({})", name));
  Struct known{};
  std::memcpy(&known, &given, std::min(given.struct_size, sizeof(Struct)));
  return known;
}

Provided checked_operator(const CamshaftOperator* given, const std::filesystem::path& library) {
  if (given == nullptr) throw file_error("its list of operators holds a null pointer");
  const auto functions = known_part_of(*given, offsetof(CamshaftOperator, run_cuda), "CamshaftOperator");
  if (functions.name == nullptr || *functions.name == '\0')
    throw file_error("one of its operators has no name");
  const std::string domain = functions.domain != nullptr ? functions.domain : "";
  Provided provided = {domain == "ai.onnx" ? "" : domain, functions.name, library, functions};
  if (functions.infer == nullptr) throw file_error("its operator {} has no infer", provided.full_name());
  if (functions.run_cpu == nullptr && functions.run_cuda == nullptr)
    throw file_error("its operator {} has neither run_cpu nor run_cuda", provided.full_name());
  return provided;
}

}  // namespace

std::vector<Provided> load_library(const std::filesystem::path& path) {
  if (std::error_code unknown; !std::filesystem::is_regular_file(path, unknown)) {
    throw file_error("there is no plugin file {}", in_quotes(path.string()))
        .hint("give the path of its .so file: the system's library folders are not searched");
  }
  const Blob content = map_file(path);
  try {
    constexpr size_t first_size = offsetof(CamshaftPlugin, operators) + sizeof(void*);
    const CamshaftPlugin plugin =
        known_part_of(declaration_in(open_library(path, content)), first_size, "CamshaftPlugin");
    if (plugin.operator_count == 0 || plugin.operators == nullptr)
      throw file_error("it provides no operators");
    std::vector<Provided> operators;
    for (const CamshaftOperator* given : std::span(plugin.operators, plugin.operator_count))
      operators.push_back(checked_operator(given, path));
    return operators;
  } catch (Error& error) {
    error.within("plugin " + path.string());
    throw;
  }
}

}  // namespace camshaft::plugin
