#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "weights/hub/settings.h"

namespace cairn {

struct HttpResponse {
  long status = 0;       // Zero when no answer came.
  std::string failure;   // Why the transfer broke off, or empty.
  bool reached = true;   // False when the server cannot be found, connected to or trusted.
  long retry_after = 0;  // In seconds.
  std::string error_code;
  std::string error_message;
  std::string warning;
  std::string next_page;  // The Link header's "next" address.

  bool ok() const { return failure.empty() && (status == 200 || status == 206); }
};

// Gets each piece of a successful answer, and where it lies in the whole file. A server may ignore
// the range that was asked for, and start at zero.
using BodyReceiver = std::function<void(std::size_t offset, std::string_view bytes)>;

// One GET from `first_byte` on, following redirects. The token goes only to the scheme, host and
// port of the endpoint. Throws what `receive` throws, and kNetwork for an address that it refuses.
HttpResponse http_get(const HubSettings& settings, std::string url, std::size_t first_byte,
                      const BodyReceiver& receive);

// Percent-encodes all but the slashes.
std::string encode_url_path(std::string_view path);
// The scheme, host and port. Unlike the rest of an address, they are never secret.
std::string origin_of(const std::string& url);

}  // namespace cairn
