#include "engine/step_rows.h"

#include <algorithm>
#include <numeric>

namespace cairn {

std::vector<std::size_t> share_rows(std::span<const std::size_t> pending, std::size_t spare) {
  std::vector<std::size_t> rows(pending.size(), 1);
  const auto give = [&](std::span<const std::size_t> order, std::size_t most) {
    for (const std::size_t job : order) {
      const std::size_t given = std::min(pending[job] - rows[job], most);
      rows[job] += given;
      most -= given;
      spare -= given;
    }
  };
  std::vector<std::size_t> by_age(pending.size());
  std::iota(by_age.begin(), by_age.end(), 0);
  std::vector<std::size_t> by_length = by_age;
  std::ranges::stable_sort(by_length, {}, [&](std::size_t job) { return pending[job]; });
  give(by_length, spare / 2);
  give(by_age, spare);
  return rows;
}

}  // namespace cairn
