#pragma once

#include <functional>

#include "rdcp/base/spill.hpp"
#include "rdcp/config/site.hpp"
#include "rdcp/engine/throttle.hpp"
#include "rdcp/wire/channel.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::engine {

// What the two ends of a local copy share, so that the data goes through no link.
class Shortcut;
std::shared_ptr<Shortcut> make_shortcut();

// How a transfer went, as one end saw it.
struct Outcome {
  std::optional<bool> sends;  // empty if no job came
  wire::FileTally tally;      // a sender has only `copied`: the files that it was asked to send
  std::uint64_t bytes = 0;    // carried by the lanes
  std::optional<wire::Transport> transport;
  bool finished = false;
  std::optional<Error> error;  // the fatal error; or if it finished, the first to fail a file
};

// The settings that an end gets from the program that runs it. No Coordinator can change them.
struct Environment {
  config::Site site;
  int spill_file = -1;  // opened beforehand, for an end that cannot open one
  Schedule* shared_rate = nullptr;
  std::size_t most_edges = SIZE_MAX;
  std::string reached_at;              // the address at which the control channel arrived, if known
  std::shared_ptr<Shortcut> shortcut;  // only in a local copy
  std::uint32_t shares = 1;  // how many transfers share this process's descriptors and memory
  bool may_change_directory = false;  // the process is this job's alone, and is not confined
  std::function<void(const wire::Job&, const Strings& sources)> check_job;  // throws to refuse it

  int stop_fd = -1;
  std::function<Error()> why_stopped;
  std::function<void(const Outcome&)> on_closing;
};

// The time allowed for cleaning up, which is quick unless a thread is stuck in a file system.
constexpr unsigned kCleanUpSeconds = 10;

// Runs one end of one transfer, as sender or receiver as the Coordinator says. Failures go to the
// Coordinator. Returns when the Coordinator closes the channel or falls silent, or `stop_fd`
// becomes readable.
//
// Before it returns it calls `on_closing`, then joins its threads and removes its partial files. A
// thread that is stuck in a file system makes that last for ever, so the caller must bound it.
void serve(wire::Channel& channel, const Environment& environment);

}  // namespace rdcp::engine
