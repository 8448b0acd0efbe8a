#include "server/gate.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "server/api_keys.h"
#include "server/error_response.h"
#include "server/json_fields.h"

namespace cairn {
namespace {

bool only_reads(const RequestHead& head) {
  return head.method == "GET" || head.method == "HEAD";
}

// Some clients ask for / to see whether a server is there.
Route index_of(const std::vector<Route>& routes) {
  std::string list = R"("GET /")";
  for (const Route& route : routes) {
    list += "," + json_string(route.method + " " + route.path);
  }
  return {"GET", "/",
          [body = fmt::format(R"({{"name":"Cairn","routes":[{}]}})", list)](
              const RouteRequest& /*request*/) { return RouteResponse{.body = body}; }};
}

// A foreign page's images, frames and links have no Origin, but a browser still marks them.
std::optional<Failure> check_unnamed_site(const RequestHead& head, const HttpOptions& options) {
  const bool opens_index =
      only_reads(head) && head.path == "/" && head.header("sec-fetch-dest") == "document";
  if (head.header("sec-fetch-site") != "cross-site" || !head.header("origin").empty() ||
      opens_index || std::ranges::count(options.origins, "*") > 0) {
    return std::nullopt;
  }
  return Failure{403,
                 "another site may not use this server without naming its Origin; type the "
                 "address yourself, or start it with --cors-origins '*'"};
}

// A browser asks before it sends JSON or a key, and sends no key when it asks.
RouteResponse answer_preflight(const RequestHead& head) {
  return {.status = 204,
          .headers = {{"Access-Control-Allow-Methods", "GET, HEAD, POST"},
                      {"Access-Control-Allow-Headers",
                       std::string(head.header("access-control-request-headers"))},
                      {"Access-Control-Max-Age", "600"}}};
}

}  // namespace

bool is_health_path(std::string_view path) {
  return path == "/health" || path == "/v1/health";
}

std::string_view RequestHead::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

void Gate::open(std::vector<Route> routes) {
  routes_ = std::move(routes);
  if (std::ranges::find(routes_, "/", &Route::path) == routes_.end()) {
    routes_.insert(routes_.begin(), index_of(routes_));
  }
  open_ = true;
}

Admission Gate::admit(const RequestHead& head) {
  Admission admission;
  admission.headers["Vary"] = head.path == "/" ? "Origin, Accept" : "Origin";
  const bool is_for_web_page =
      options_->web_page && only_reads(head) && asks_for_web_page(head.path, head.header("accept"));
  if (const std::optional<Failure> failure =
          is_for_web_page ? admit_to_web_page(head, admission) : admit_to_api(head, admission)) {
    admission.reply = word(head.path, *failure);
  }
  return admission;
}

// The page loads without a key, before the model, and under an origin that the API refuses, so
// that it can tell its reader of each.
std::optional<Failure> Gate::admit_to_web_page(const RequestHead& head, Admission& admission) {
  admission.route = &web_page_;
  std::optional<Failure> failure = sites_.check(head.header("host"), "");
  failure = failure ? failure : check_unnamed_site(head, *options_);
  return failure ? failure : take_place(head, admission);
}

std::optional<Failure> Gate::admit_to_api(const RequestHead& head, Admission& admission) {
  const std::string_view origin = head.header("origin");
  std::optional<Failure> failure = sites_.check(head.header("host"), origin);
  failure = failure ? failure : check_unnamed_site(head, *options_);
  if (!failure && !origin.empty()) {
    admission.headers["Access-Control-Allow-Origin"] = origin;
    admission.headers["Access-Control-Expose-Headers"] = "*";
    if (head.method == "OPTIONS") {
      admission.reply = answer_preflight(head);
      return std::nullopt;
    }
  }
  failure = failure ? failure : check_caller(head);
  failure = failure ? failure : find_route(head, admission);
  return failure ? failure : take_place(head, admission);
}

std::optional<Failure> Gate::check_caller(const RequestHead& head) const {
  const bool is_public = only_reads(head) && (is_health_path(head.path) || head.path == "/");
  if (is_public ||
      is_authorised(options_->api_keys, head.header("authorization"), head.header("x-api-key"))) {
    return std::nullopt;
  }
  return Failure{401, "the API key is missing or wrong; send 'Authorization: Bearer KEY'"};
}

std::optional<Failure> Gate::find_route(const RequestHead& head, Admission& admission) const {
  if (!open_) {
    return Failure{503, "Loading model; try again when /health answers 200"};
  }
  admission.route = route_for(routes_, only_reads(head) ? "GET" : head.method, head.path);
  if (admission.route == nullptr) {
    return missing_route(routes_, head.path);
  }
  return std::nullopt;
}

std::optional<Failure> Gate::take_place(const RequestHead& head, Admission& admission) {
  if (head.declared_bytes > options_->largest_body) {
    return body_too_large();
  }
  const bool is_work = !only_reads(head) && !admission.route->skips_queue;
  // It is counted before it looks, so that a drain either sees it or is seen by it.
  const std::size_t ahead = is_work ? under_way_++ : 0;
  std::unique_ptr<std::atomic<std::size_t>, Admission::Leave> place(is_work ? &under_way_
                                                                            : nullptr);
  if (draining_ && (is_work || is_health_path(head.path))) {
    return Failure{503, "the server is draining before it stops; try again once it is back"};
  }
  if (ahead >= options_->most_requests) {
    return Failure{503, fmt::format("the queue is full, with {} requests under way; try again "
                                    "soon, or raise --max-requests",
                                    options_->most_requests)};
  }
  admission.place = std::move(place);
  return std::nullopt;
}

RouteResponse Gate::word(std::string_view path, const Failure& failure) const {
  const auto words_it = [&](const Route& route) {
    return route.word_failure && has_path(route, path);
  };
  RouteResponse response = error_response(failure);
  if (open_) {
    if (const auto route = std::ranges::find_if(routes_, words_it); route != routes_.end()) {
      response = route->word_failure(failure);
    }
  }
  if (failure.status == 401) {
    response.headers.emplace("WWW-Authenticate", "Bearer");
  }
  if (!failure.allowed_method.empty()) {
    response.headers.emplace("Allow", failure.allowed_method);
  }
  return response;
}

Failure Gate::body_too_large() const {
  return {413, fmt::format("the body is larger than {:g} MiB; send less, or raise --max-body-size",
                           static_cast<double>(options_->largest_body) / kMiB)};
}

}  // namespace cairn
