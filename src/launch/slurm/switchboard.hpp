#pragma once

#include <list>
#include <map>

#include "invitation.hpp"
#include "rdcp/launch/slurm.hpp"
#include "rdcp/launch/tls.hpp"

namespace rdcp::launch {

// Takes the calls of one step's tasks, on every address of this host: only Slurm knows which one
// they will use. A caller without a node's key gets no further than the handshake.
class Switchboard : Pinned {
 public:
  using Calls = std::map<std::string, std::unique_ptr<TlsStream>>;

  Switchboard(const std::vector<std::string>& nodes, wire::PortRange ports);

  const Invitation& invitation() const { return invitation_; }
  // Those that have proved their node since last time.
  Calls take_calls();
  void watch(PollSet& set) const;

 private:
  struct Line {
    std::string node;
    crypto::Key key;
  };

  Invitation invitation_;
  std::map<std::string, Line> lines_;  // by the key's identity
  std::vector<Fd> listeners_;
  std::list<std::unique_ptr<TlsStream>> strangers_;
};

}  // namespace rdcp::launch
