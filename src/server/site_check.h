#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http_options.h"
#include "server/route.h"

namespace cairn {

// Whether a name or an address, with no port, can only mean this machine.
bool is_loopback(std::string_view host);

// Keeps other websites from using the server through a visitor's browser. A page shows in its
// requests' Origin; one that points its own name at this machine shows in their Host.
class SiteCheck {
 public:
  // `origins` are whole, as in "https://example.com:8443", or "localhost" for any page on this
  // machine. `hosts` are more names for the server. In both, "*" allows all.
  explicit SiteCheck(const HttpOptions& options);

  // Of the two headers, each empty when absent. A failure has the status 403.
  std::optional<Failure> check(std::string_view host, std::string_view origin) const;

 private:
  bool is_own_name(const std::string& name) const;
  bool allows_origin(const std::string& origin, const std::string& host) const;

  std::string bound_host_;
  std::vector<std::string> origins_;
  std::vector<std::string> hosts_;
};

}  // namespace cairn
