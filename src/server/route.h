#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace cairn {

struct RouteRequest {
  std::string_view body;  // Valid until the handler returns.
  // Whether the client has left or the server is stopping. A stream may keep a copy.
  std::function<bool()> is_abandoned;
};

// Sends bytes at once. Returns false when the client takes no more.
using WriteBytes = std::function<bool(std::string_view bytes)>;

// A JSON body, or server-sent events that `stream` writes after the headers have gone out.
struct RouteResponse {
  int status = 200;
  std::string body = {};
  std::function<void(const WriteBytes& write)> stream = {};
};

struct Route {
  std::string method;  // GET or POST.
  std::string path;
  // Runs on the connection's own thread. What it throws becomes an error response.
  std::function<RouteResponse(const RouteRequest& request)> handle;
};

}  // namespace cairn
