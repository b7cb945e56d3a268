#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rdcp/engine/end.hpp"

namespace rdcp::launch {

// An end that the Coordinator has started, and the channel to it.
class Launched : Pinned {
 public:
  virtual ~Launched() = default;

  virtual wire::Channel& channel() = 0;
  virtual void watch(PollSet& set) { channel().watch(set); }
  // Whole lines from the remote shell's standard error, raw. Call it often, so that it never fills.
  virtual std::vector<std::string> take_messages() { return {}; }
  // The login is waiting for the user, as at a password prompt.
  virtual bool prompting() const { return false; }
  // Why the channel has ended, or has stayed silent, before a Hello.
  virtual Error explain_no_start() = 0;

  // Closes the channel, which tells the end to clean up and go.
  virtual void hang_up() = 0;
  // Waits for that, and returns false if the end is still there at the deadline.
  virtual bool await_exit(Time deadline) = 0;
  // Ends by force one that has not gone. It returns false for a thread, which cannot be ended: the
  // process must then exit without destroying this.
  virtual bool kill() { return true; }
};

// On a thread of this process.
std::unique_ptr<Launched> launch_here(engine::Environment environment);

struct Login {
  std::vector<std::string> shell;  // ssh, and its options
  std::string user;
  std::string host;
  std::string program;  // a shell command that starts rdcp there
};

std::unique_ptr<Launched> launch_by_ssh(const Login& login);

// Empty unless a shell ends so because it could not run the program.
std::optional<Error> explain_shell_status(int status, const std::string& program);

// At the far end of such a login: the address on which it came in. Empty if that is not known.
std::string address_reached_by_ssh();

}  // namespace rdcp::launch
