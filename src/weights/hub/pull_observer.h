#pragma once

#include <cstddef>
#include <string_view>

namespace cairn {

// Hears how a pull is going, on the thread that runs it.
class PullObserver {
 public:
  virtual ~PullObserver() = default;

  // `task` is what to show, such as "Downloading model.gguf". The counts are bytes.
  virtual void progress(std::string_view task, std::size_t done, std::size_t total) = 0;
  // A wait, a retry or a fallback that the user should know of.
  virtual void notice(std::string_view message) = 0;
};

}  // namespace cairn
