#pragma once

#include "rdcp/crypto/keys.hpp"

namespace rdcp::launch {

// What each task reads from its standard input: these very bytes.
struct Invitation {
  crypto::Key secret{};
  // Big-endian. 0 where the client has no such socket.
  std::uint16_t ipv4_port = 0;
  std::uint16_t ipv6_port = 0;

  // So the handshake says which node is calling.
  crypto::Key key_of(const std::string& node) const {
    return crypto::derive(secret, as_bytes(node), "rdcp task");
  }
};

static_assert(sizeof(Invitation) == 36);

}  // namespace rdcp::launch
