#include "cuda/nvrtc_copies.h"

#include <gtest/gtest.h>

#include <set>

#include "base/parallel.h"
#include "cuda/installed_compiler.h"

namespace camshaft::cuda {
namespace {

/// How many libraries serve `together` users at a time, over `total` leases. Any small library will do.
size_t libraries_for(size_t together, size_t total, bool copies_work = true) {
  const SharedLibrary original("libm.so.6");
  double (*function)(double) = nullptr;
  original.find("cbrt", function);
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(function), &found);
  NvrtcCopies copies(original, found.dli_fname, 2, [&](const SharedLibrary&) { return copies_work; });

  std::vector<std::shared_ptr<const SharedLibrary>> held(together);
  std::set<double (*)(double)> distinct;
  for (size_t k = 0; k < total; ++k) {
    held[k % together].reset();
    held[k % together] = copies.lease();
    held[k % together]->find("cbrt", function);
    distinct.insert(function);
  }
  return distinct.size();
}

TEST(CopiesOfNvrtc, AreMadeOnlyForALongQueue) {
  EXPECT_EQ(libraries_for(NvrtcCopies::users_for_each, 100), 1);
  EXPECT_EQ(libraries_for(16, NvrtcCopies::leases_before_copying), 1);
  EXPECT_EQ(libraries_for(16, 100, false), 1);
  const size_t for_two = libraries_for(size_t{2} * NvrtcCopies::users_for_each, 100);
  if (for_two == 1) GTEST_SKIP() << "the temporary folder cannot hold a library";
  EXPECT_EQ(for_two, 2);
  EXPECT_EQ(libraries_for(64, 100), 3);
}

TEST(CopiesOfNvrtcCompiles, AsTheOriginalDoesAndLeavesTheStackLimit) {
  const std::optional<Nvrtc> compiler = installed_compiler("nvrtc13");
  if (!compiler) GTEST_SKIP() << "skipped: .venv/nvrtc13 is missing; `make test` installs it";
  const std::string source = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }";
  const Blob expected = compiler->compile(source, 90).image;
  rlimit before{};
  getrlimit(RLIMIT_STACK, &before);
  run_jobs(NvrtcCopies::leases_before_copying + 24, 8,
           [&](size_t) { EXPECT_TRUE(compiler->compile(source, 90).image.text() == expected.text()); });
  rlimit after{};
  getrlimit(RLIMIT_STACK, &after);
  EXPECT_EQ(after.rlim_cur, before.rlim_cur);
}

}  // namespace
}  // namespace camshaft::cuda
