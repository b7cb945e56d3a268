// What the client and its tasks tell each other on srun's standard streams. Slurm does not encrypt
// those, so they carry public keys and no secret.
#pragma once

#include <fmt/format.h>

#include "rdcp/crypto/key_pair.hpp"

namespace rdcp::launch {

// A task prints this word, its node's name and its public key, on one line.
constexpr std::string_view kKeyMark = "rdcp-key";

// What each task reads from its standard input, as one line.
struct Invitation {
  std::string line() const { return fmt::format("{} {} {}\n", public_key, ipv4_port, ipv6_port); }

  std::string public_key;
  // A port is 0 if the client does not listen on that IP version.
  std::uint16_t ipv4_port = 0;
  std::uint16_t ipv6_port = 0;
};

// The key of the handshake between the client and one node's task.
inline std::optional<crypto::Key> key_of_task(const std::string& node, const crypto::KeyPair& own,
                                              const std::string& other_public_key) {
  const std::optional<crypto::Key> secret = own.agree(other_public_key);
  if (!secret) return {};
  return crypto::derive(*secret, as_bytes(node), "rdcp task");
}

}  // namespace rdcp::launch
