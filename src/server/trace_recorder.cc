#include "server/trace_recorder.h"

#include <spdlog/spdlog.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/signals.h"
#include "server/trace.h"

namespace cairn {
namespace {

// A slip of the hand must not append to a model, and UTF-8 must not be added to UTF-16.
bool can_be_continued(const OpenFile& file) {
  std::array<char, 256> block{};
  const std::string_view start(block.data(), file.read_at(0, block).value_or(0));
  const std::size_t first = start.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  return first == std::string_view::npos ||
         (start[first] == '{' && start.find('\0') == std::string_view::npos);
}

bool ends_inside_a_line(const OpenFile& file) {
  const std::size_t size = file.size().value_or(0);
  char last = '\n';
  return size > 0 && file.read_at(size - 1, {&last, 1}) && last != '\n';
}

}  // namespace

TraceRecorder::TraceRecorder(std::string path) : path_(std::move(path)) {
  // A pipe that nobody drains must fail a write, not stall the requests.
  file_ = OpenFile(path_, {.writes = true, .appends = true, .is_private = true, .waits = false});
  if (!file_.is_open()) {
    fail(ErrorCode::kIo, "cannot open the trace {:?} ({}); check --record-trace", path_,
         last_system_error());
  }
  const bool is_regular = file_.size().has_value();
  if (is_regular) {
    if (!can_be_continued(file_)) {
      fail(ErrorCode::kInvalidArgument, "{} is no UTF-8 trace; give --record-trace another file",
           path_);
    }
    if (!file_.make_private()) {
      spdlog::warn("cannot make the trace {} private ({})", path_, last_system_error());
    }
  }
  survive_file_size_limit();
}

void TraceRecorder::wrap(std::vector<Route>& routes) {
  for (Route& route : routes) {
    if (route.method == "POST" && is_generating_route(route.path)) {
      route.handle = [this, path = route.path,
                      handle = std::move(route.handle)](const RouteRequest& request) {
        record(path, request.body);
        return handle(request);
      };
    }
  }
}

void TraceRecorder::record(std::string_view route, std::string_view body) {
  try {
    append(trace_line(route, body, std::chrono::system_clock::now()));
  } catch (const std::exception& error) {
    spdlog::warn("a request is missing from the trace: {}", error.what());
  }
}

void TraceRecorder::append(std::string_view line) {
  const std::scoped_lock lock(mutex_);
  file_.lock();
  const bool written = (!ends_inside_a_line(file_) || file_.write("\n")) && file_.write(line);
  const int error = errno;
  file_.unlock();
  if (!written) {
    fail(ErrorCode::kIo, "cannot write to {} ({})", path_, std::generic_category().message(error));
  }
}

}  // namespace cairn
