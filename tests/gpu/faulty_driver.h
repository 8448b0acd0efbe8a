#pragma once

#include <ggml-backend.h>

#include <functional>

namespace cairn {

// Stands between Cairn and ggml while it lives, by the linker's --wrap. Each hook may throw.
struct FaultyDriver {
  FaultyDriver();
  FaultyDriver(const FaultyDriver&) = delete;
  FaultyDriver& operator=(const FaultyDriver&) = delete;
  ~FaultyDriver();

  std::function<void()> before_open;
  std::function<void(const ggml_tensor*)> before_asked_about;
  std::function<void(ggml_cgraph*)> after_graph;
};

}  // namespace cairn
