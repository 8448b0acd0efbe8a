#pragma once

#include <exception>
#include <string_view>

#include "server/route.h"

namespace cairn {

// Errors in llama-server's shape: {"error": {"code", "message", "type"}}.
RouteResponse error_response(int status, std::string_view message);

// It logs the failures that are not the client's fault.
RouteResponse error_response(const std::exception_ptr& failure);

}  // namespace cairn
