#include "cuda/nvrtc.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/environment.h"
#include "base/hash.h"
#include "base/parse.h"
#include "base/text.h"
#include "cuda/kernel_files.h"
#include "cuda/nvrtc_copies.h"

namespace camshaft::cuda {

struct ProgramHandle;

namespace {

namespace fs = std::filesystem;
using Program = ProgramHandle*;

constexpr int oldest_nvrtc = 1202;
constexpr int first_with_minimal_mode = 1204;
constexpr int newest_major = 13;

/// NVRTC opens this companion by its bare name, which fails for a copy that pip put outside the search path.
void load_builtins_beside(const fs::path& library) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(library.parent_path(), ignored)) {
    if (entry.path().filename().string().starts_with("libnvrtc-builtins.so.")) SharedLibrary{entry.path()};
  }
}

std::vector<std::string> usual_places(int driver_major) {
  std::vector<std::string> places;
  for (int major = std::min(driver_major, newest_major); major >= oldest_nvrtc / 100; --major) {
    const std::string name = fmt::format("libnvrtc.so.{}", major);
    places.push_back(name);
    for (const std::string& toolkit : {environment("CUDA_HOME"), std::string("/usr/local/cuda")}) {
      if (!toolkit.empty()) places.push_back(fs::path(toolkit) / "lib64" / name);
    }
  }
  return places;
}

Nvrtc find_installed(int driver_major) {
  if (const std::string chosen = environment("CAMSHAFT_NVRTC"); !chosen.empty()) return Nvrtc(chosen);
  for (const std::string& place : usual_places(driver_major)) {
    if (SharedLibrary(place).is_open()) return Nvrtc(place);
  }
  throw device_error("NVRTC, which compiles Camshaft's GPU kernels, was not found")
      .hint(fmt::format(
          "install the CUDA toolkit; or `pip install {}` and set CAMSHAFT_NVRTC to its libnvrtc.so.*",
          driver_major >= 13 ? "nvidia-cuda-nvrtc" : "nvidia-cuda-nvrtc-cu12"));
}

const Digest& digest_of_kernel_files() {
  static const Digest digest = [] {
    std::string all;
    for (const KernelFile& file : kernel_files()) all += file.text;
    return digest_of(all);
  }();
  return digest;
}

/// The functions that a compilation takes, from one loaded library.
class ProgramFunctions {
 public:
  explicit ProgramFunctions(const SharedLibrary& library) {
    library.find("nvrtcCreateProgram", create_);
    library.find("nvrtcDestroyProgram", destroy_);
    library.find("nvrtcCompileProgram", compile_);
    library.find("nvrtcGetProgramLogSize", log_.size);
    library.find("nvrtcGetProgramLog", log_.content);
    library.find("nvrtcGetCUBINSize", cubin_.size);
    library.find("nvrtcGetCUBIN", cubin_.content);
    library.find("nvrtcGetPTXSize", ptx_.size);
    library.find("nvrtcGetPTX", ptx_.content);
  }

  [[nodiscard]] Binary compile(const std::string& source, const std::vector<std::string>& options, int sm,
                               bool gives_cubin) const {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const KernelFile& file : kernel_files()) {
      names.push_back(file.name);
      texts.push_back(file.text);
    }
    Program program = nullptr;
    const int created = create_(&program, source.c_str(), "generated.cu", static_cast<int>(names.size()),
                                texts.data(), names.data());
    if (created != 0) throw device_error("NVRTC could not start a program (error {})", created);
    const std::unique_ptr<Program, int (*)(Program*)> owner(&program, destroy_);

    std::vector<const char*> words(options.size());
    std::ranges::transform(options, words.begin(), &std::string::c_str);
    const int status = compile_(program, static_cast<int>(words.size()), words.data());
    std::string log = log_.of(program);
    log.erase(std::ranges::find(log, '\0'), log.end());
    if (status != 0)
      throw internal_error("NVRTC refused a kernel for sm_{} (error {})", sm, status).detail(log);
    return {Blob::copy_of((gives_cubin ? cubin_ : ptx_).of(program)), std::move(log)};
  }

 private:
  /// One of a program's products.
  struct Output {
    int (*size)(Program, size_t*) = nullptr;
    int (*content)(Program, char*) = nullptr;

    [[nodiscard]] std::string of(Program program) const {
      size_t bytes = 0;
      size(program, &bytes);
      std::string text(bytes, '\0');
      content(program, text.data());
      return text;
    }
  };

  int (*create_)(Program*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy_)(Program*) = nullptr;
  int (*compile_)(Program, int, const char* const*) = nullptr;
  Output log_, cubin_, ptx_;
};

/// Only the original goes to the driver's cache of compilations, which expects one NVRTC in a process.
constexpr const char* copy_option = "--no-cache";

size_t copies_allowed(const fs::path& file, int version) {
  // Older releases lack `copy_option`, and change the process's locale under their lock.
  constexpr int first_to_copy = 1209;
  constexpr size_t usual_copies = 3;
  const std::string text = environment("CAMSHAFT_NVRTC_COPIES");
  const auto count = text.empty() ? usual_copies : parse_count<size_t>(text);
  if (!count) throw argument_error("CAMSHAFT_NVRTC_COPIES must be a whole number, not {}", in_quotes(text));
  return version >= first_to_copy && file.filename().string().starts_with("libnvrtc.so") ? *count : 0;
}

bool copy_compiles(const SharedLibrary& copy, const fs::path& original, int sm) {
  load_builtins_beside(original);
  try {
    const std::vector<std::string> options = {copy_option, fmt::format("--gpu-architecture=sm_{}", sm)};
    return ProgramFunctions(copy).compile("__global__ void nothing() {}", options, sm, true).image.size() > 0;
  } catch (const Error&) {
    return false;
  }
}

/// Copies are never unloaded, so a process has one set for each library.
std::shared_ptr<NvrtcCopies> copies_of(const SharedLibrary& library, const fs::path& file, size_t most,
                                       int sm) {
  static std::mutex mutex;
  static std::map<fs::path, std::shared_ptr<NvrtcCopies>> known;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<NvrtcCopies>& copies = known[file];
  if (!copies) {
    copies = std::make_shared<NvrtcCopies>(
        library, file, most, [file, sm](const SharedLibrary& copy) { return copy_compiles(copy, file, sm); });
  }
  return copies;
}

}  // namespace

Nvrtc::Nvrtc(const std::string& path) {
  load_builtins_beside(path);
  const SharedLibrary library(path);
  if (!library.is_open()) throw device_error("NVRTC cannot be loaded: {}", library.failure());
  int (*get_version)(int*, int*) = nullptr;
  library.find("nvrtcVersion", get_version);
  int major = 0;
  int minor = 0;
  get_version(&major, &minor);
  version_ = 100 * major + minor;
  if (version_ < oldest_nvrtc)
    throw device_error("{} is NVRTC {}.{}, and Camshaft needs 12.2 or later", path, major, minor);

  int (*count_architectures)(int*) = nullptr;
  int (*list_architectures)(int*) = nullptr;
  library.find("nvrtcGetNumSupportedArchs", count_architectures);
  library.find("nvrtcGetSupportedArchs", list_architectures);
  static_cast<void>(ProgramFunctions(library));  // One that is missing shows now.
  int count = 0;
  count_architectures(&count);
  architectures_.resize(count);
  list_architectures(architectures_.data());

  // `path` may be a bare name, which the loader has looked up.
  Dl_info found{};
  const fs::path file = dladdr(reinterpret_cast<void*>(get_version), &found) != 0 ? found.dli_fname : path;
  const int newest = architectures_.empty() ? 0 : architectures_.back();
  libraries_ = copies_of(library, file, copies_allowed(file, version_), newest);
}

const Nvrtc& Nvrtc::find(int driver_major) {
  static std::mutex mutex;
  static std::map<int, Nvrtc> found;
  const std::scoped_lock lock(mutex);
  if (!found.contains(driver_major)) found.emplace(driver_major, find_installed(driver_major));
  return found.at(driver_major);
}

bool Nvrtc::knows(int sm) const { return std::ranges::count(architectures_, sm) > 0; }

std::vector<std::string> Nvrtc::options(int sm) const {
  // Fusing a multiply and an add would make generated code round differently from the reference. Kernels that
  // want that ask for it by name.
  std::vector<std::string> list = {"-std=c++20", "-default-device", "--fmad=false", "--diag-suppress=177,550",
                                   "--ptxas-options=--verbose"};
  if (version_ >= first_with_minimal_mode) list.emplace_back("--minimal");
  if (knows(sm)) {
    list.push_back(fmt::format("--gpu-architecture=sm_{}{}", sm, sm == 90 ? "a" : ""));
  } else {
    int nearest = 0;
    for (const int known : architectures_) nearest = known < sm ? std::max(nearest, known) : nearest;
    list.push_back(fmt::format("--gpu-architecture=compute_{}", nearest));
  }
  return list;
}

std::string Nvrtc::identity(int sm) const {
  return fmt::format("NVRTC {} {} {}", version_, join(options(sm), " "), digest_of_kernel_files());
}

Binary Nvrtc::compile(const std::string& source, int sm) const {
  const std::shared_ptr<const SharedLibrary> library = libraries_->lease();
  std::vector<std::string> chosen = options(sm);
  if (libraries_->is_copy(*library)) chosen.emplace_back(copy_option);
  return ProgramFunctions(*library).compile(source, chosen, sm, knows(sm));
}

}  // namespace camshaft::cuda
