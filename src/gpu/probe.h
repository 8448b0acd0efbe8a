#pragma once

#include <ggml-backend.h>

#include <compare>
#include <cstddef>
#include <optional>
#include <set>
#include <string>

#include "program/program.h"

namespace cairn::gpu {

// One small op on made-up numbers, to learn whether a driver computes it rightly.
struct Probe {
  enum class Kind { kProduct, kAttention };

  Kind kind = Kind::kProduct;
  ggml_type type = GGML_TYPE_F16;  // Of the weights, or of the keys and values.
  std::size_t width = 0;           // Of a weight's row, or of a head.
  std::size_t rows = 0;            // Devices have other kernels for one row than for many.

  std::string name() const;
  auto operator<=>(const Probe&) const = default;
};

// Products in each of the program's weight types, and attention at each of its head sizes.
std::set<Probe> probes_for(const Program& program);

// How far the device's result is from plain arithmetic, relative to the size of the latter; it may
// be NaN. Nothing if the device lacks the op or the memory. Throws what the driver does.
std::optional<double> relative_error(const Probe& probe, ggml_backend_dev_t device);

}  // namespace cairn::gpu
