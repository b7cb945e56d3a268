#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <string>

namespace rdcp {

// An IPv4 or IPv6 address and a port.
class Address {
 public:
  Address() = default;
  explicit Address(const sockaddr* address);
  // Accepts only numeric addresses, and never looks up a name.
  static std::optional<Address> parse(const std::string& text);

  std::string text() const;  // without the port
  std::uint16_t port() const;
  Address with_port(std::uint16_t port) const;

  bool operator==(const Address& other) const {
    return bytes() == other.bytes() && port() == other.port();
  }

  int family() const { return storage_.any.sa_family; }
  bool is_loopback() const;
  bool is_link_local() const;
  // The number of leading bits set, if this is a netmask.
  std::uint32_t mask_bits() const;
  bool shares_prefix(const Address& other, std::uint32_t bits) const;

  sockaddr* get() { return &storage_.any; }
  const sockaddr* get() const { return &storage_.any; }
  socklen_t size() const { return family() == AF_INET ? sizeof storage_.v4 : sizeof storage_.v6; }

 private:
  std::string_view bytes() const;

  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } storage_{};
};

// Returns true if a numeric address is of that IP version: 4, 6, or 0 for either.
inline bool has_ip_version(std::uint32_t ip_version, const std::string& address) {
  return ip_version == 0 || (address.find(':') != std::string::npos) == (ip_version == 6);
}

// "192.0.2.0/24", or one address.
struct Subnet {
  static std::optional<Subnet> parse(const std::string& text);

  bool is_one_address() const { return bits == (base.family() == AF_INET ? 32 : 128); }
  bool holds(const Address& address) const { return base.shares_prefix(address, bits); }

  Address base;
  std::uint32_t bits = 0;
};

}  // namespace rdcp
