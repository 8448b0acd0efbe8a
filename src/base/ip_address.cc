#include "base/ip_address.h"

#include <arpa/inet.h>

#include <cstring>

namespace cairn {

std::optional<IpAddress> IpAddress::parse(const std::string& text) {
  // Without the dot, a name such as "cafe" would pass for an address's last group.
  const bool is_v4 = text.find(':') == std::string::npos && text.find('.') != std::string::npos;
  const std::string long_form = is_v4 ? "::ffff:" + text : text;
  IpAddress address;
  const bool is_address = text.find('\0') == std::string::npos &&
                          inet_pton(AF_INET6, long_form.c_str(), address.bytes_.data()) == 1;
  return is_address ? std::optional(address) : std::nullopt;
}

bool IpAddress::is_loopback() const {
  in6_addr address = {};
  std::memcpy(&address, bytes_.data(), bytes_.size());
  return IN6_IS_ADDR_LOOPBACK(&address) || (IN6_IS_ADDR_V4MAPPED(&address) && bytes_[12] == 127);
}

}  // namespace cairn
