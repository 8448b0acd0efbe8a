#include "base/machine.h"

#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <vector>

#include "support/temporary_folder.h"

namespace cairn {
namespace {

// Eight logical processors on four cores.
class Machine : public testing::Test {
 protected:
  Machine() {
    for (const int cpu : cpus) {
      write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
            fmt::format("{},{}\n", cpu % 4, cpu % 4 + 4));
    }
  }

  void write(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }

  const TemporaryFolder root;
  const std::vector<int> cpus = {0, 1, 2, 3, 4, 5, 6, 7};
};

TEST_F(Machine, CountsThePhysicalCoresInTheAffinityMask) {
  EXPECT_EQ(usable_cores(cpus, root.path()), 4);
  EXPECT_EQ(usable_cores(std::vector{0, 1, 4}, root.path()), 2);
}

TEST_F(Machine, ObeysTheLimitsOfAnyEnclosingControlGroup) {
  write("proc/self/cgroup", "0::/outer/inner\n");
  write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  write("sys/fs/cgroup/outer/memory.max", "1048576\n");
  EXPECT_EQ(usable_cores(cpus, root.path()), 3);
  EXPECT_EQ(usable_memory_bytes(root.path()), 1048576);
}

TEST_F(Machine, ObeysVersion1ControlGroups) {
  write("proc/self/cgroup", "4:cpu,cpuacct:/box\n3:memory:/box\n");
  // A container sees its own group at the top, whatever the path says.
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2097152\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/box/cpu.cfs_quota_us", "200000\n");
  write("sys/fs/cgroup/cpu,cpuacct/box/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(usable_cores(cpus, root.path()), 2);
  EXPECT_EQ(usable_memory_bytes(root.path()), 2097152);
}

}  // namespace
}  // namespace cairn
