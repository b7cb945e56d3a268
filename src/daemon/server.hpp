#pragma once

#include "session.hpp"

namespace rdcp::daemon {

// The daemon's first process. It authenticates, decides what a key may do, and starts a process for
// each transfer. It has one thread, and opens no file of an export and no RDMA device.
class Server : NonCopyable {
 public:
  Server(Options options, Settings settings, engine::Schedule& shared_rate);

  // Returns nothing once the daemon has stopped. In each new process it returns that one's session:
  // destroy the Server before running it, to be rid of the other keys and connections.
  std::optional<Session> run();

 private:
  struct Child {
    Grant grant;
    std::string identity;
    Address peer;
    // Closed once the child is reaped, so a client that has seen the end is no longer counted.
    Fd socket;
  };

  void take_signals();
  void reload();
  void end_revoked_transfers() const;
  void stop(bool at_once);
  void reap();
  std::optional<Session> answer(Client client);
  void check_room(const Key& key) const;

  Options options_;
  Settings settings_;
  engine::Schedule& shared_rate_;
  Fd signals_;
  Authenticator authenticator_;
  std::map<pid_t, Child> children_;
  bool stopping_ = false;
};

}  // namespace rdcp::daemon
