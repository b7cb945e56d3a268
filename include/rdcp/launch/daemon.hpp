// Reaching rdcpd. Both calls block until the daemon has proved itself.
#pragma once

#include "rdcp/crypto/keys.hpp"
#include "rdcp/launch/launched.hpp"
#include "rdcp/net/endpoint.hpp"
#include "rdcp/wire/daemon.hpp"

namespace rdcp::launch {

struct DaemonCall {
  net::Endpoint daemon;
  std::uint32_t ip_version = 0;
  std::optional<crypto::Key> key;  // empty if its file does not exist
  std::string key_file;            // for messages
  bool may_use_munge = false;      // if there is no key, or the daemon does not know it
  std::string munge_socket;
  Duration timeout{};  // zero for none
  int stop_fd = -1;    // becomes readable when the user interrupts
};

// A refusal comes as a Failure, in place of the end's Hello.
std::unique_ptr<Launched> launch_by_daemon(const DaemonCall& call, const wire::Open& open);

wire::Exports list_exports(const DaemonCall& call);

}  // namespace rdcp::launch
