#pragma once

#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include "program/ops.h"

// What the reference back end's ops share.
namespace cairn::reference {

using Row = std::vector<double>;
using Head = std::span<double>;

inline double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

double dot(const auto& left, const auto& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

inline Head head_of(Row& row, std::size_t index, std::size_t size) {
  return Head(row).subspan(index * size, size);
}

inline void normalize(Head values, const Norm& norm) {
  const double mean = dot(values, values) / static_cast<double>(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    values[index] *= norm.weight[index] / std::sqrt(mean + norm.epsilon);
  }
}

}  // namespace cairn::reference
