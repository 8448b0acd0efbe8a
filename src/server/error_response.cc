#include "server/error_response.h"

#include <spdlog/spdlog.h>

#include <new>

#include "base/error.h"
#include "engine/request.h"
#include "server/json_fields.h"

namespace cairn {
namespace {

std::string_view type_of(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 429:
      return "rate_limit_error";
    case 501:
      return "not_supported_error";
    case 503:
      return "unavailable_error";
    default:
      return status < 500 ? "invalid_request_error" : "server_error";
  }
}

int status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
    case ErrorCode::kContextOverflow:
    case ErrorCode::kUnsupported:  // Not 501, which clients would retry.
      return 400;
    case ErrorCode::kNotFound:
      return 404;
    case ErrorCode::kOutOfMemory:
      return 503;
    default:
      return 500;
  }
}

RouteResponse compose(int status, std::string_view type, std::string_view message,
                      std::string_view more_members = "") {
  return {status, fmt::format(R"({{"error":{{"code":{},"message":{},"type":"{}"{}}}}})", status,
                              json_string(message), type, more_members)};
}

Failure logged(int status, const std::string& message) {
  if (status >= 500) {
    spdlog::error("a request failed: {}", message);
  }
  return {status, message};
}

}  // namespace

Failure describe_failure(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Refusal& refusal) {
    return refusal.failure();
  } catch (const ContextOverflow& overflow) {
    return {400, overflow.what(), Failure::Overflow{overflow.prompt_tokens(), overflow.context()}};
  } catch (const Error& error) {
    return logged(status_of(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return logged(503, "the server is out of memory; try again, or lower --memory-budget");
  } catch (const std::exception& error) {
    return logged(500, error.what());
  }
}

RouteResponse error_response(const Failure& failure) {
  if (!failure.overflow) {
    return error_response(failure.status, failure.message);
  }
  return compose(failure.status, "exceed_context_size_error", failure.message,
                 fmt::format(R"(,"n_prompt_tokens":{},"n_ctx":{})", failure.overflow->prompt_tokens,
                             failure.overflow->context));
}

RouteResponse error_response(int status, std::string_view message) {
  return compose(status, type_of(status), message);
}

RouteResponse error_response(const std::exception_ptr& thrown) {
  return error_response(describe_failure(thrown));
}

}  // namespace cairn
