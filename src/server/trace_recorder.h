#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/open_file.h"
#include "server/route.h"

namespace cairn {

// Appends requests to a trace that only its owner can read. Several threads and processes may
// write to one file. It must outlive the routes that it wraps.
class TraceRecorder {
 public:
  // Throws kIo, or kInvalidArgument for a file that holds something else.
  explicit TraceRecorder(std::string path);

  // Makes each generating route record its requests as they arrive. A failure is only logged.
  void wrap(std::vector<Route>& routes);

 private:
  void record(std::string_view route, std::string_view body);
  void append(std::string_view line);

  std::string path_;
  OpenFile file_;
  std::mutex mutex_;
};

}  // namespace cairn
