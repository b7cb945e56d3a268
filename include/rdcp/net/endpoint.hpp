#pragma once

#include <vector>

#include "rdcp/base/address.hpp"

namespace rdcp::net {

// A host and a port, as a user names them.
struct Endpoint {
  // "host", "host:port", "[address]" or "[address]:port". Throws an Error with only a cause.
  static Endpoint parse(const std::string& text, std::uint16_t default_port);

  // It may wait for a name server. `ip_version` is 4, 6, or 0 for both.
  std::vector<Address> resolve(std::uint32_t ip_version = 0) const;
  std::string text() const;

  std::string host;
  std::uint16_t port = 0;
};

inline Endpoint endpoint_of(const Address& address) { return {address.text(), address.port()}; }

}  // namespace rdcp::net
