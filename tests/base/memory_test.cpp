// What is free on the host, and what an allowance lets be taken.
#include <gmock/gmock.h>

#include "base/allowance.h"
#include "base/host_memory.h"
#include "support/scratch.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

class FreeHostBytes : public ::testing::Test {
 protected:
  void SetUp() override {
    put("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:    500 kB\nSwapFree:  100 kB\n");
  }

  void put(const std::string& name, std::string_view content) {
    std::filesystem::create_directories((root_ / name).parent_path());
    root_.write(name, content);
  }
  [[nodiscard]] std::optional<size_t> found() const { return free_host_bytes(root_.folder()); }

 private:
  Scratch root_;
};

TEST_F(FreeHostBytes, AreTheMachinesWhereNoCgroupHasALimit) {
  put("proc/self/cgroup", "0::/\n");
  put("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_EQ(found(), 600 * 1024);
}

TEST_F(FreeHostBytes, AreWhatTheTightestCgroupLeavesWithItsCachedFiles) {
  put("proc/self/cgroup", "0::/slice/service\n");
  put("sys/fs/cgroup/slice/service/memory.max", "90000\n");
  put("sys/fs/cgroup/slice/memory.max", "50000\n");
  put("sys/fs/cgroup/slice/memory.current", "45000\n");
  put("sys/fs/cgroup/slice/memory.stat", "anon 25000\ninactive_file 12000\nactive_file 8000\n");
  EXPECT_EQ(found(), 25000);
}

TEST_F(FreeHostBytes, AreFoundInAContainerUnderTheFirstKindOfCgroup) {
  put("proc/self/cgroup", "5:cpu:/docker/abc\n4:memory:/docker/abc\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "8000\n");
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
  EXPECT_EQ(found(), 5000);
}

TEST(Allowances, GetBackWhatWasChargedEvenAfterTheirScope) {
  const auto allowance = std::make_shared<Allowance>(1000, 100);
  Charge charge;
  {
    const Allowance::Scope scope(allowance);
    charge = Charge(600, "the first");
    EXPECT_THAT(error_from(Error::Kind::device, [] { std::ignore = Charge(301, "the second"); }),
                ::testing::HasSubstr("the second would take 301 B, and 300 B of 1000 B is left"));
  }
  EXPECT_EQ(Allowance::left(), unlimited_bytes);
  charge = {};
  const Allowance::Scope scope(allowance);
  EXPECT_EQ(Allowance::left(), 900);
}

}  // namespace
}  // namespace camshaft::testing
