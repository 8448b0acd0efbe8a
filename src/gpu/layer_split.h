#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gpu/placement.h"
#include "program/program.h"

namespace cairn {

// Both divide the last `count` of a program's layers, where the logits count as one more, among
// devices in order. They return a place for each layer and then the logits'. Some share is above 0.

// Each device gets its share of their number, rounded as llama.cpp does.
std::vector<Place> split_by_count(const Program& program, std::size_t count,
                                  std::span<const double> shares);

// Each device gets its share of their weights, without the first `cpu_expert_layers` layers'
// experts.
std::vector<Place> split_by_bytes(const Program& program, std::size_t count,
                                  std::span<const double> shares, std::size_t cpu_expert_layers);

}  // namespace cairn
