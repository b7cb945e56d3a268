// Reaching rdcpd by MUNGE. The client seals a fresh key in a credential that only root can open,
// and names the credential as the identity of its TLS key. So the handshake proves to the daemon
// who the user is, and to the client that the daemon is root on a host of the same cluster. The
// daemon never sends a credential, as a stranger could present one of root's to Slurm.
#pragma once

#include <sys/types.h>

#include <string>

#include "rdcp/crypto/keys.hpp"

namespace rdcp::launch {

struct Credential {
  std::string text;
  crypto::Key key{};
  uid_t uid = 0;  // of the user who made it; known only once it is opened
};

inline bool is_credential(std::string_view identity) { return identity.starts_with("MUNGE:"); }

// These ask munged, at that socket or else at its usual one. They throw an Error with only a cause.
Credential make_credential(const std::string& socket);
Credential open_credential(const std::string& text, const std::string& socket);

}  // namespace rdcp::launch
