#pragma once

#include <variant>

#include "session.hpp"

namespace rdcp::daemon {

// The daemon's first process. It authenticates, decides what a client may do, and starts a process
// for each transfer. It has one thread, and opens no file of an export and no RDMA device.
class Server : NonCopyable {
 public:
  Server(Options options, Settings settings, engine::Schedule& shared_rate);

  // What a new process has to do.
  using Errand = std::variant<Session, UserQuestion>;

  // Returns nothing once the daemon has stopped. In each new process it returns that one's errand:
  // destroy the Server before running it, to be rid of the other keys and connections.
  std::optional<Errand> run();

 private:
  struct Child {
    Grant grant;
    Principal client;
    // Closed once the child is reaped, so a client that has seen the end is no longer counted.
    Fd socket;
  };

  // A MUNGE client, while its user is looked up.
  struct Lookup {
    Client client;
    UserAnswer answer;
  };

  void take_signals();
  void reload();
  void end_revoked_transfers() const;
  void stop(bool at_once);
  void reap();
  std::optional<Errand> look_up(Client client);
  std::optional<Errand> take_answers(const PollSet& set);
  std::optional<Errand> answer(Client client, const UserAnswer* found);
  void refuse(Client client, const std::string& user, const Error& refusal);
  void check_room(const Client& client) const;

  Options options_;
  Settings settings_;
  engine::Schedule& shared_rate_;
  Fd signals_;
  Authenticator authenticator_;
  std::map<pid_t, Child> children_;
  std::list<Lookup> lookups_;
  bool stopping_ = false;
};

}  // namespace rdcp::daemon
