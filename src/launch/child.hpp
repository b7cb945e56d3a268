#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "rdcp/base/fd.hpp"

namespace rdcp::launch {

// A program that this process has started, with a pipe on each of its standard streams.
class Child : Pinned {
 public:
  struct Pipes {
    Fd input;
    Fd output;
    Fd errors;
  };

  // In a process group of its own, it gets no signal from the terminal.
  explicit Child(const std::vector<std::string>& arguments, bool own_group = false);
  ~Child() { end(); }

  Pipes take_pipes() { return std::move(pipes_); }
  // Its status as waitpid gives it, or nothing if it is still running at the deadline.
  std::optional<int> wait_until(Time deadline);
  // By SIGTERM, and soon after by SIGKILL.
  void end();
  // It, or a descendant, has /dev/tty open. That is how ssh asks for a password.
  bool uses_terminal() const;

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
  Pipes pipes_;
};

// What a Child writes to one of its pipes, as lines.
class LineReader {
 public:
  explicit LineReader(Fd pipe) : pipe_(std::move(pipe)) { make_nonblocking(pipe_.get()); }

  // Those that are there now. With `last`, one that has no end too.
  std::vector<std::string> take(bool last);
  void watch(PollSet& set) const {
    if (pipe_) set.add(pipe_.get());
  }

 private:
  Fd pipe_;
  std::string line_;
};

}  // namespace rdcp::launch
