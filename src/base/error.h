#pragma once

#include <fmt/format.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <utility>

namespace cairn {

enum class ErrorCode {
  kInvalidArgument,  // A flag, request or template that makes no sense.
  kNotFound,         // A file, model or route that is not there.
  kBadModel,         // A model file that is truncated, damaged or inconsistent.
  kUnsupported,      // Valid input that asks for something Cairn lacks.
  kContextOverflow,  // More tokens than one sequence may hold.
  kOutOfMemory,
  kIo,
  kNetwork,
};

// The one exception type for bad input and failed I/O, caught at the request or command boundary.
// Its message names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

// The words for the cause that a failed call left in errno.
std::string last_system_error();

[[noreturn]] void abort_on_broken_invariant(const char* invariant, std::source_location where);

// Aborts unless `holds`. For bugs only: no input may reach it.
inline void ensure(bool holds, const char* invariant,
                   std::source_location where = std::source_location::current()) {
  if (!holds) [[unlikely]] {
    abort_on_broken_invariant(invariant, where);
  }
}

}  // namespace cairn
