#pragma once

#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "server/route.h"

namespace cairn {

// Thrown by a handler that knows the status, and leaves the wording to its route.
class Refusal : public std::runtime_error {
 public:
  explicit Refusal(const Failure& failure)
      : std::runtime_error(failure.message), failure_(std::make_shared<const Failure>(failure)) {}
  Refusal(int status, const std::string& message) : Refusal(Failure{status, message}) {}

  const Failure& failure() const { return *failure_; }

 private:
  std::shared_ptr<const Failure> failure_;  // Shared, so that a copy cannot throw.
};

// It logs the failures that are not the client's fault.
Failure describe_failure(const std::exception_ptr& thrown);

// Errors in llama-server's shape: {"error": {"code", "message", "type"}}.
RouteResponse error_response(const Failure& failure);
RouteResponse error_response(int status, std::string_view message);
RouteResponse error_response(const std::exception_ptr& thrown);

}  // namespace cairn
