#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "rdcp/base/fd.hpp"

namespace rdcp::launch {

// A program that this process has started, with a pipe on each of its standard streams.
class Child : NonCopyable {
 public:
  struct Pipes {
    Fd input;
    Fd output;
    Fd errors;
  };

  // With `own_group` the child has its own process group, and gets no signal from the terminal.
  // The child gets this process's environment, less each variable that has a prefix in `withheld`.
  explicit Child(const std::vector<std::string>& arguments, bool own_group = false,
                 const std::vector<std::string_view>& withheld = {});
  ~Child() { end(); }

  Pipes take_pipes() { return std::move(pipes_); }
  // Returns the status from waitpid, or nothing if the child is still running at the deadline.
  std::optional<int> wait_until(Time deadline);
  // Sends SIGTERM, and soon after SIGKILL if the child is still running.
  void end();
  // Returns true if the child or a descendant has /dev/tty open, as ssh does to ask for a password.
  bool uses_terminal() const;

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
  Pipes pipes_;
};

// Splits what a Child writes to one of its pipes into lines.
class LineReader {
 public:
  explicit LineReader(Fd pipe) : pipe_(std::move(pipe)) { make_nonblocking(pipe_.get()); }

  // Returns the lines that have arrived. With `last`, it also returns an unfinished line.
  std::vector<std::string> take(bool last);
  void watch(PollSet& set) const {
    if (pipe_) set.add(pipe_.get());
  }

 private:
  Fd pipe_;
  std::string line_;
};

}  // namespace rdcp::launch
