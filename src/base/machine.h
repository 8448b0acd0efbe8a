#pragma once

#include <cstddef>
#include <ctime>
#include <filesystem>
#include <span>
#include <string>

namespace cairn {

// The physical cores that this process may use, by its affinity mask and container quota.
std::size_t usable_cores();

// The same for the logical `cpus`, reading /proc and /sys below `root`.
std::size_t usable_cores(std::span<const int> cpus, const std::filesystem::path& root);

// The machine's memory, or the container's limit where that is lower.
std::size_t usable_memory_bytes(const std::filesystem::path& root = "/");

// The processor's marketing name, or "unknown".
std::string processor_name();

// Now, in the machine's time zone.
std::tm local_time();

}  // namespace cairn
