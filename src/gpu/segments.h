#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "gpu/placement.h"
#include "program/program.h"

namespace cairn::gpu {

// Consecutive ops that run in one place.
struct Segment {
  Place place;
  std::size_t first_op = 0;
  std::size_t end_op = 0;
  // Whether op::KeepOutputs comes before its first op, and before its end.
  bool starts_kept = false;
  bool ends_kept = false;
  // What it needs from earlier segments, and what of its own work later ones need.
  std::vector<Value> inputs;
  std::vector<Value> outputs;
};

// The placement of a side program: all of it with the head, or on the CPU.
Placement place_side(const Program& side, const Placement& placement);

// Throws kInvalidArgument for a placement that is not this program's.
std::vector<Segment> cut_segments(const Program& program, const Placement& placement);

// The program and its sides with only the ops that the CPU runs.
Program host_program(const Program& program, const Placement& placement);

// Such as "the attention of layer 3".
std::string describe_op(const Program& program, std::size_t index);

}  // namespace cairn::gpu
