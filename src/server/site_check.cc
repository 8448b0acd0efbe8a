#include "server/site_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/ip_address.h"

namespace cairn {
namespace {

constexpr std::size_t kLongestHeaderQuote = 200;
// No website can have these names. Containers reach their machine by the last two.
constexpr std::array<std::string_view, 4> kHarmlessNames = {"0.0.0.0", "::", "host.docker.internal",
                                                            "host.containers.internal"};

// "[::1]:80" gives "::1", and "Localhost.:80" gives "localhost".
std::string name_in(std::string_view authority) {
  const std::size_t colon = authority.find_last_not_of("0123456789");
  if (colon != std::string_view::npos && authority[colon] == ':') {
    authority = authority.substr(0, colon);
  }
  if (authority.starts_with('[') && authority.ends_with(']')) {
    authority = authority.substr(1, authority.size() - 2);
  }
  authority.remove_suffix(authority.ends_with('.') ? 1 : 0);
  return lower_case(authority);
}

// As browsers write it: in lower case, with no final slash and no default port.
std::string plain_origin(std::string_view text) {
  std::string origin = lower_case(text.substr(0, text.find_last_not_of('/') + 1));
  const std::string_view usual_port = origin.starts_with("https:") ? ":443" : ":80";
  origin.resize(origin.size() - (origin.ends_with(usual_port) ? usual_port.size() : 0));
  return origin;
}

bool lists(const std::vector<std::string>& list, std::string_view entry) {
  return std::ranges::find(list, entry) != list.end();
}

}  // namespace

bool is_loopback(std::string_view host) {
  const std::string name = lower_case(host);
  if (const std::optional<IpAddress> address = IpAddress::parse(name)) {
    return address->is_loopback();
  }
  return name == "localhost" || name.ends_with(".localhost");
}

SiteCheck::SiteCheck(const HttpOptions& options) : bound_host_(lower_case(options.host)) {
  for (const std::string& origin : options.origins) {
    origins_.push_back(plain_origin(origin));
  }
  for (const std::string& host : options.hosts) {
    hosts_.push_back(IpAddress::parse(host) ? lower_case(host) : name_in(host));
  }
}

bool SiteCheck::is_own_name(const std::string& name) const {
  return is_loopback(name) || name == bound_host_ || lists(hosts_, name) || lists(hosts_, "*") ||
         std::ranges::find(kHarmlessNames, name) != kHarmlessNames.end();
}

bool SiteCheck::allows_origin(const std::string& origin, const std::string& host) const {
  if (lists(origins_, "*") || lists(origins_, origin)) {
    return true;
  }
  const std::size_t scheme_end = origin.find("://");
  if (scheme_end == std::string::npos) {
    return false;
  }
  const std::string authority = origin.substr(scheme_end + 3);
  const std::string name = name_in(authority);
  const bool is_own_page = authority == host && (is_own_name(name) || IpAddress::parse(name));
  return is_own_page || (lists(origins_, "localhost") && is_loopback(name));
}

std::optional<Failure> SiteCheck::check(std::string_view host, std::string_view origin) const {
  if (!host.empty() && is_loopback(bound_host_) && !is_own_name(name_in(host))) {
    return Failure{403, fmt::format("this server is not called {:?}; use 127.0.0.1, or start it "
                                    "with that name in --allowed-hosts",
                                    host.substr(0, kLongestHeaderQuote))};
  }
  if (!origin.empty() && !allows_origin(plain_origin(origin), lower_case(host))) {
    return Failure{403, fmt::format("pages from {:?} may not use this server; start it with that "
                                    "origin in --cors-origins",
                                    origin.substr(0, kLongestHeaderQuote))};
  }
  return std::nullopt;
}

}  // namespace cairn
