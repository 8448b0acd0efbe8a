#pragma once

#include <string>
#include <string_view>

namespace cairn {

// `prefix`, then 24 random hexadecimal digits.
std::string random_id(std::string_view prefix);

// The id that a client offers, if it is short and plain enough for a header and a log; else a new
// one.
std::string choose_request_id(std::string_view offered);

// Sets spdlog's pattern, in which %* stands for the thread's LoggedRequestId, if it has one.
void set_log_pattern(const std::string& pattern);

// While it lives, every line that its thread logs carries `id`.
class LoggedRequestId {
 public:
  explicit LoggedRequestId(std::string_view id);
  LoggedRequestId(const LoggedRequestId&) = delete;
  LoggedRequestId& operator=(const LoggedRequestId&) = delete;
  ~LoggedRequestId();

 private:
  std::string label_;
};

}  // namespace cairn
