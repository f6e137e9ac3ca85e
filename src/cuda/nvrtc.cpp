#include "cuda/nvrtc.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/environment.h"
#include "base/hash.h"
#include "base/text.h"
#include "cuda/kernel_files.h"
#include "cuda/shared_library.h"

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

}  // namespace

struct Nvrtc::Functions {
  /// One of a program's products.
  struct Output {
    int (*size)(Program, size_t*);
    int (*content)(Program, char*);

    std::string of(Program program) const {
      size_t bytes = 0;
      size(program, &bytes);
      std::string text(bytes, '\0');
      content(program, text.data());
      return text;
    }
  };

  int (*version)(int*, int*);
  int (*count_architectures)(int*);
  int (*list_architectures)(int*);
  int (*create)(Program*, const char*, const char*, int, const char* const*, const char* const*);
  int (*destroy)(Program*);
  int (*compile)(Program, int, const char* const*);
  Output log, cubin, ptx;
};

Nvrtc::Nvrtc(const std::string& path) {
  load_builtins_beside(path);
  const SharedLibrary library(path);
  if (!library.is_open()) throw device_error("NVRTC cannot be loaded: {}", library.failure());
  Functions f{};
  library.find("nvrtcVersion", f.version);
  int major = 0;
  int minor = 0;
  f.version(&major, &minor);
  version_ = 100 * major + minor;
  if (version_ < oldest_nvrtc)
    throw device_error("{} is NVRTC {}.{}, and Camshaft needs 12.2 or later", path, major, minor);

  library.find("nvrtcGetNumSupportedArchs", f.count_architectures);
  library.find("nvrtcGetSupportedArchs", f.list_architectures);
  library.find("nvrtcCreateProgram", f.create);
  library.find("nvrtcDestroyProgram", f.destroy);
  library.find("nvrtcCompileProgram", f.compile);
  library.find("nvrtcGetProgramLogSize", f.log.size);
  library.find("nvrtcGetProgramLog", f.log.content);
  library.find("nvrtcGetCUBINSize", f.cubin.size);
  library.find("nvrtcGetCUBIN", f.cubin.content);
  library.find("nvrtcGetPTXSize", f.ptx.size);
  library.find("nvrtcGetPTX", f.ptx.content);
  int count = 0;
  f.count_architectures(&count);
  architectures_.resize(count);
  f.list_architectures(architectures_.data());
  functions_ = std::make_shared<const Functions>(f);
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
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelFile& file : kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  Program program = nullptr;
  const int created = functions_->create(&program, source.c_str(), "generated.cu",
                                         static_cast<int>(names.size()), texts.data(), names.data());
  if (created != 0) throw device_error("NVRTC could not start a program (error {})", created);
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program, functions_->destroy);

  const std::vector<std::string> chosen = options(sm);
  std::vector<const char*> words(chosen.size());
  std::ranges::transform(chosen, words.begin(), &std::string::c_str);
  const int status = functions_->compile(program, static_cast<int>(words.size()), words.data());
  std::string log = functions_->log.of(program);
  log.erase(std::ranges::find(log, '\0'), log.end());
  if (status != 0)
    throw internal_error("NVRTC refused a kernel for sm_{} (error {})", sm, status).detail(log);
  return {Blob::copy_of((knows(sm) ? functions_->cubin : functions_->ptx).of(program)), std::move(log)};
}

}  // namespace camshaft::cuda
