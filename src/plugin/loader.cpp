#include "plugin/loader.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>

#include "base/error.h"

namespace camshaft::plugin {
namespace {

/// The loader maps a library without looking at its length, and would crash on one that was cut short.
void check_is_whole(std::string_view content) {
  if (!content.starts_with(ELFMAG))
    throw file_error("this is not a shared library").hint("give the .so file that the plugin's build made");
  const auto require_bytes = [&](size_t offset, size_t count) {
    if (offset > content.size() || count > content.size() - offset)
      throw file_error("this library is cut short").hint("copy or build it again");
  };
  const auto read = [&](auto& record, size_t offset) {
    require_bytes(offset, sizeof(record));
    std::memcpy(&record, content.data() + offset, sizeof(record));
  };
  ElfW(Ehdr) header;
  read(header, 0);
  if (header.e_phentsize != sizeof(ElfW(Phdr))) return;  // For another machine, as the loader will say.
  for (size_t k = 0; k < header.e_phnum; ++k) {
    ElfW(Phdr) part;
    read(part, header.e_phoff + k * sizeof(part));
    require_bytes(part.p_offset, part.p_filesz);
  }
}

}  // namespace

void* open_library(const std::filesystem::path& path, const Blob& content) {
  check_is_whole(content.text());
  // It stays loaded: the CUDA runtime inside it, for one, would not survive being unloaded.
  void* const handle = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw file_error("it cannot be loaded: {}", dlerror())  // NOLINT(concurrency-mt-unsafe): kept per thread.
        .hint("`ldd -r` lists the libraries and symbols that it lacks");
  }
  return handle;
}

}  // namespace camshaft::plugin
