#include "server/route.h"

#include <fmt/format.h>

namespace cairn {

bool has_path(const Route& route, std::string_view path) {
  if (route.path == kEveryPath) {
    return true;
  }
  if (!route.path.ends_with('*')) {
    return route.path == path;
  }
  const std::size_t fixed = route.path.size() - 1;
  return path.size() > fixed && path.starts_with(std::string_view(route.path).substr(0, fixed)) &&
         path.find('/', fixed) == std::string_view::npos;
}

const Route* route_for(std::span<const Route> routes, std::string_view method,
                       std::string_view path) {
  for (const Route& route : routes) {
    if (route.method == method && has_path(route, path)) {
      return &route;
    }
  }
  return nullptr;
}

Failure missing_route(std::span<const Route> routes, std::string_view path) {
  for (const char* method : {"POST", "GET"}) {
    if (route_for(routes, method, path) != nullptr) {
      return {.status = 405,
              .message = fmt::format("use {} for {}", method, path),
              .allowed_method = method};
    }
  }
  return {404, fmt::format("there is no route {}; chat is at /v1/chat/completions", path)};
}

std::string route_argument(const Route& route, std::string_view path) {
  return route.path.ends_with('*') ? std::string(path.substr(route.path.size() - 1)) : "";
}

}  // namespace cairn
