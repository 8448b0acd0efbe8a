#include "server/web_page.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>
#include <string>

#include "base/ascii.h"

namespace cairn {
namespace {

struct WebFile {
  std::string_view path;
  std::string_view type;
  std::string_view bytes;
};

constexpr auto kWebFiles = std::to_array<WebFile>({
#include "web_files.inc"
});

// The page may load and call only its own server. Trusted Types, with no policy allowed, make the
// browser refuse every way of turning a string into markup or script.
constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

// How much an Accept header wants `type` by name; 0 if it does not name it.
double accepted_weight(std::string_view accept, std::string_view type) {
  std::string plain = lower_case(accept);
  std::erase_if(plain, [](char c) { return c == ' ' || c == '\t'; });
  std::istringstream entries(plain);
  for (std::string entry; std::getline(entries, entry, ',');) {
    if (entry.substr(0, entry.find(';')) == type) {
      const std::size_t weight = entry.find(";q=");
      return weight == std::string::npos ? 1 : std::strtod(&entry[weight + 3], nullptr);
    }
  }
  return 0;
}

RouteResponse send_web_file(const RouteRequest& http) {
  const WebFile& file = *std::ranges::find(kWebFiles, http.argument, &WebFile::path);
  return {.body = std::string(file.bytes),
          .headers = {{"Content-Security-Policy", kContentSecurityPolicy},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Referrer-Policy", "same-origin"},
                      // After an upgrade, old modules must not meet new ones.
                      {"Cache-Control", "no-cache"}},
          .body_type = std::string(file.type)};
}

}  // namespace

bool asks_for_web_page(std::string_view path, std::string_view accept) {
  if (path == "/") {
    return accepted_weight(accept, "text/html") > accepted_weight(accept, "application/json");
  }
  return std::ranges::count(kWebFiles, path, &WebFile::path) > 0;
}

Route web_page_route() {
  return {"GET", kEveryPath, send_web_file};
}

}  // namespace cairn
