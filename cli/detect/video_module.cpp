#include <dlfcn.h>

#include <cstdlib>

#include "detect/source.h"
#include "text.h"

namespace camshaft::cli {
namespace {

/// Under the program's own prefix, whose folder of libraries has a name that depends on the system.
std::filesystem::path video_module_path() {
  const char* const named = std::getenv("CAMSHAFT_VIDEO_MODULE");
  if (named != nullptr && *named != '\0') return std::filesystem::absolute(named);
  std::error_code unknown;
  const auto programs = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  const auto under = [&](const char* libraries) {
    return (programs / libraries / "camshaft/video-files.so").lexically_normal();
  };
  const auto installed = under(CAMSHAFT_LIBRARIES_FROM_PROGRAMS);
  return std::filesystem::exists(installed, unknown) ? installed : under("../lib");
}

const VideoModule* load_video_module() {
  void* const library = dlopen(video_module_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library != nullptr ? dlsym(library, video_module_entry) : nullptr;
  if (entry == nullptr) {
    throw bad_file("this is no JPEG or PNG picture, and the module that reads videos cannot be loaded")
        .detail(printable(dlerror()))
        .hint("videos need GStreamer: `make video` in Camshaft's sources installs it and builds the module");
  }
  return reinterpret_cast<const VideoModule* (*)()>(entry)();
}

}  // namespace

const VideoModule& video_module() {
  static const VideoModule* const module = load_video_module();
  return *module;
}

}  // namespace camshaft::cli
