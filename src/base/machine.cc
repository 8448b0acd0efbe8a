#include "base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <thread>
#include <vector>

#include "base/arithmetic.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

// The positive numbers that a file starts with. "max" and -1, which mean no limit, end the list.
std::vector<std::size_t> read_limits(const fs::path& file) {
  std::ifstream input(file);
  std::vector<std::size_t> limits;
  for (long long number = 0; input >> number && number > 0;) {
    limits.push_back(static_cast<std::size_t>(number));
  }
  return limits;
}

// The folders of this process's control groups and their ancestors: any of them may set a limit.
std::vector<fs::path> control_groups(const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // ID:CONTROLLERS:PATH, with no controllers in version 2.
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / line.substr(first + 1, second - first - 1));
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

}  // namespace

std::size_t usable_cores(std::span<const int> cpus, const fs::path& root) {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    const std::string name = "cpu" + std::to_string(cpu);
    std::ifstream list(root / "sys/devices/system/cpu" / name / "topology/thread_siblings_list");
    std::string siblings;
    cores.insert(list >> siblings ? siblings : name);
  }
  std::size_t count = cores.size();
  for (const fs::path& group : control_groups(root)) {
    std::vector<std::size_t> quota_and_period = read_limits(group / "cpu.max");
    for (const char* file : {"cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      const std::vector<std::size_t> limits = read_limits(group / file);
      quota_and_period.insert(quota_and_period.end(), limits.begin(), limits.end());
    }
    if (quota_and_period.size() == 2) {
      count = std::min(count, divide_up(quota_and_period[0], quota_and_period[1]));
    }
  }
  return std::max<std::size_t>(count, 1);
}

std::size_t usable_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) {
    return std::max(std::thread::hardware_concurrency(), 1U);
  }
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) {
      cpus.push_back(cpu);
    }
  }
  return usable_cores(cpus, "/");
}

std::size_t usable_memory_bytes(const fs::path& root) {
  auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const fs::path& group : control_groups(root)) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      for (const std::size_t limit : read_limits(group / file)) {
        bytes = std::min(bytes, limit);
      }
    }
  }
  return bytes;
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) {
      return line.substr(colon + 2);
    }
  }
  return "unknown";
}

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return local;
}

}  // namespace cairn
