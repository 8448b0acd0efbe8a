#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace cairn {

// An IPv6 address, or an IPv4 address in its IPv6 form.
class IpAddress {
 public:
  // Without brackets or a port.
  static std::optional<IpAddress> parse(const std::string& text);

  bool is_loopback() const;

 private:
  std::array<std::uint8_t, 16> bytes_ = {};
};

}  // namespace cairn
