// Finds the account and the groups of a MUNGE client. The user database may be a slow server, so a
// short-lived process asks it, and the daemon goes on meanwhile.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>

#include "rdcp/base/fd.hpp"

namespace rdcp::daemon {

struct User {
  std::string name;
  std::set<std::string> groups;  // of those that the exports name
};

struct UserQuestion {
  uid_t uid = 0;
  std::set<std::string> groups;
  Fd answer;  // the pipe to write it to
};

// This is all that the new process does.
void answer_question(const UserQuestion& question);

// Reads the process's answer from the pipe.
class UserAnswer {
 public:
  explicit UserAnswer(Fd pipe) : pipe_(std::move(pipe)) { make_nonblocking(pipe_.get()); }

  int fd() const { return pipe_.get(); }
  // Returns true once the process has ended.
  bool read_more();
  // Throws the refusal that the client is sent, if the user cannot be served.
  User user() const;

 private:
  Fd pipe_;
  std::string text_;
};

}  // namespace rdcp::daemon
