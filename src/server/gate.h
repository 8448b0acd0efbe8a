#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http_options.h"
#include "server/route.h"
#include "server/site_check.h"
#include "server/web_page.h"

namespace cairn {

// What is known of a request before its body is read.
struct RequestHead {
  std::string method;
  std::string path;
  NamedValues headers;  // By their names in lower case.
  std::size_t declared_bytes = 0;

  // Empty when it is absent.
  std::string_view header(const std::string& name) const;
};

// Either a route to read the body for, or the reply that takes its place.
struct Admission {
  struct Leave {
    void operator()(std::atomic<std::size_t>* under_way) const { --*under_way; }
  };

  const Route* route = nullptr;
  std::optional<RouteResponse> reply;
  NamedValues headers;  // For the response, whichever it is.
  // The request's place in the queue. Keep it until the whole response has gone out.
  std::unique_ptr<std::atomic<std::size_t>, Leave> place;
};

// Decides from a request's head whether it may pass, and to which route. The checks run before
// routing, so a route cannot forget them. Any thread may call it.
class Gate {
 public:
  // `options` must outlive it.
  explicit Gate(const HttpOptions& options) : options_(&options), sites_(options) {}

  // Until then it refuses all but the web page with 503. Call it once.
  void open(std::vector<Route> routes);
  // From then on it refuses new work, and health says so.
  void drain() { draining_ = true; }
  std::size_t requests_under_way() const { return under_way_; }

  Admission admit(const RequestHead& head);

  // In the words of the route at `path`.
  RouteResponse word(std::string_view path, const Failure& failure) const;
  Failure body_too_large() const;

 private:
  std::optional<Failure> admit_to_web_page(const RequestHead& head, Admission& admission);
  std::optional<Failure> admit_to_api(const RequestHead& head, Admission& admission);
  std::optional<Failure> check_caller(const RequestHead& head) const;
  std::optional<Failure> find_route(const RequestHead& head, Admission& admission) const;
  std::optional<Failure> take_place(const RequestHead& head, Admission& admission);

  const HttpOptions* options_;
  SiteCheck sites_;
  Route web_page_ = web_page_route();
  std::vector<Route> routes_;  // Read only once open_ is set.
  std::atomic<bool> open_ = false;
  std::atomic<bool> draining_ = false;
  std::atomic<std::size_t> under_way_ = 0;
};

bool is_health_path(std::string_view path);

}  // namespace cairn
