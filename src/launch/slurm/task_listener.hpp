#pragma once

#include <list>
#include <map>
#include <set>

#include "invitation.hpp"
#include "rdcp/launch/slurm.hpp"
#include "rdcp/launch/tls.hpp"

namespace rdcp::launch {

// Takes the calls of one step's tasks, on every address of this host: only Slurm knows which one
// they will use. A caller without a node's key gets no further than the handshake.
class TaskListener : NonCopyable {
 public:
  using Calls = std::map<std::string, std::unique_ptr<TlsStream>>;

  TaskListener(const std::vector<std::string>& nodes, wire::PortRange ports);

  const Invitation& invitation() const { return invitation_; }
  // Lets a node call, with the public key that its task has printed. Only its first key counts.
  void expect(const std::string& node, const std::string& public_key);
  // Returns the connections that have finished the handshake since the last call, by node.
  Calls take_calls();
  void watch(PollSet& set) const;

 private:
  struct NodeKey {
    std::string node;
    crypto::Key key;
  };

  crypto::KeyPair own_;
  Invitation invitation_;
  std::set<std::string> keyless_;        // the nodes that have yet to print a key
  std::map<std::string, NodeKey> keys_;  // by the key's identity
  std::vector<Fd> listeners_;
  std::list<std::unique_ptr<TlsStream>> handshakes_;
};

}  // namespace rdcp::launch
