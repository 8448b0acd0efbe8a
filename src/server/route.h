#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace cairn {

// Of a name that is given twice, the first value.
using NamedValues = std::map<std::string, std::string>;

struct RouteRequest {
  std::string_view body;  // Valid until the handler returns.
  // Whether the client has left or the server is stopping. A stream may keep a copy.
  std::function<bool()> is_abandoned;
  std::string argument = {};  // What stands for the * in the route's path.
  NamedValues query = {};
  NamedValues headers = {};  // By their names in lower case.
};

// Sends bytes at once. Returns false when the client takes no more.
using WriteBytes = std::function<bool(std::string_view bytes)>;

// A JSON body, or server-sent events that `stream` writes after the headers have gone out.
struct RouteResponse {
  int status = 200;
  std::string body = {};
  std::function<void(const WriteBytes& write)> stream = {};
  NamedValues headers = {};  // One that holds a line break is left out.
};

struct Route {
  std::string method;  // GET or POST.
  std::string path;    // A final * matches one segment, as in /slots/*.
  // Runs on the connection's own thread. What it throws becomes an error response.
  std::function<RouteResponse(const RouteRequest& request)> handle;
};

}  // namespace cairn
