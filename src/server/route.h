#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cairn {

// Of a name that is given twice, the first value.
using NamedValues = std::map<std::string, std::string>;

// Clients and proxies drop a stream that is silent for long, as in a queue or a long prefill.
inline constexpr std::chrono::seconds kDefaultHeartbeat{10};

struct RouteRequest {
  std::string_view body;  // Valid until the handler returns.
  // Whether the client has left or the server is stopping. A stream may keep a copy.
  std::function<bool()> is_abandoned;
  std::string argument = {};  // What stands for the * in the route's path.
  NamedValues query = {};
  NamedValues headers = {};  // By their names in lower case.
  std::string id = {};       // Safe in a header or a log.
  // The longest silence of a stream; zero for no limit.
  std::chrono::milliseconds heartbeat = kDefaultHeartbeat;
  std::chrono::steady_clock::time_point arrived = std::chrono::steady_clock::now();
};

// Sends bytes at once. Returns false when the client takes no more.
using WriteBytes = std::function<bool(std::string_view bytes)>;

// A body, or server-sent events that `stream` writes after the headers have gone out.
struct RouteResponse {
  int status = 200;
  std::string body = {};
  std::function<void(const WriteBytes& write)> stream = {};
  NamedValues headers = {};  // One that holds a line break is left out.
  std::string body_type = "application/json; charset=utf-8";
};

// Why a request failed, before any API has worded it.
struct Failure {
  struct Overflow {
    std::size_t prompt_tokens = 0;
    std::size_t context = 0;
  };

  int status = 500;
  std::string message;
  std::optional<Overflow> overflow = {};
  std::string allowed_method = {};  // With 405.
};

struct Route {
  std::string method;  // GET or POST.
  std::string path;    // A final * matches one segment, as in /slots/*.
  // Runs on the connection's own thread. What it throws becomes a Failure.
  std::function<RouteResponse(const RouteRequest& request)> handle;
  // Words every failure on this path, also one found before `handle` runs, such as a wrong key or a
  // full queue. It may change the status. Unset for llama-server's shape.
  std::function<RouteResponse(const Failure& failure)> word_failure = {};
  // For a POST that steers other requests: it is answered though the queue is full or draining.
  bool skips_queue = false;
};

// As a route's path, it takes every request that no earlier route does, with the path as argument.
inline constexpr const char* kEveryPath = "*";

bool has_path(const Route& route, std::string_view path);

// The first that has both, or null.
const Route* route_for(std::span<const Route> routes, std::string_view method,
                       std::string_view path);
// Why route_for found none: 405 if another method has the path, and otherwise 404.
Failure missing_route(std::span<const Route> routes, std::string_view path);

// What stands for the route's * in `path`, which the route must have.
std::string route_argument(const Route& route, std::string_view path);

}  // namespace cairn
