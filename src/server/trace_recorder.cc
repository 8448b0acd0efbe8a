#include "server/trace_recorder.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "server/trace.h"

namespace cairn {
namespace {

constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;

std::string last_error() {
  return std::generic_category().message(errno);
}

// A slip of the hand must not append to a model, and UTF-8 must not be added to UTF-16.
bool can_be_continued(int descriptor) {
  std::array<char, 256> block{};
  const ssize_t count = pread(descriptor, block.data(), block.size(), 0);
  const std::string_view start(block.data(), count > 0 ? static_cast<std::size_t>(count) : 0);
  const std::size_t first = start.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  return first == std::string_view::npos ||
         (start[first] == '{' && start.find('\0') == std::string_view::npos);
}

bool ends_inside_a_line(int descriptor) {
  const off_t size = lseek(descriptor, 0, SEEK_END);
  char last = '\n';
  return size > 0 && pread(descriptor, &last, 1, size - 1) == 1 && last != '\n';
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count > 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

TraceRecorder::TraceRecorder(std::string path) : path_(std::move(path)) {
  // A pipe that nobody drains must fail a write, not stall the requests.
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, kPrivate);
  if (descriptor_ < 0) {
    fail(ErrorCode::kIo, "cannot open the trace {:?} ({}); check --record-trace", path_,
         last_error());
  }
  struct stat status = {};
  if (fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode)) {
    if (!can_be_continued(descriptor_)) {
      close(descriptor_);
      fail(ErrorCode::kInvalidArgument, "{} is no UTF-8 trace; give --record-trace another file",
           path_);
    }
    if (fchmod(descriptor_, kPrivate) != 0) {
      spdlog::warn("cannot make the trace {} private ({})", path_, last_error());
    }
  }
  // A limit on file sizes would otherwise end the process.
  std::signal(SIGXFSZ, SIG_IGN);
}

TraceRecorder::~TraceRecorder() {
  close(descriptor_);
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
  flock(descriptor_, LOCK_EX);
  const bool written = (!ends_inside_a_line(descriptor_) || write_all(descriptor_, "\n")) &&
                       write_all(descriptor_, line);
  const int error = errno;
  flock(descriptor_, LOCK_UN);
  if (!written) {
    fail(ErrorCode::kIo, "cannot write to {} ({})", path_, std::generic_category().message(error));
  }
}

}  // namespace cairn
