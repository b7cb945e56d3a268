#pragma once

#include "launcher.hpp"
#include "operand_feed.hpp"
#include "rdcp/base/patience.hpp"

namespace rdcp::cli {

// How one connection's part of a copy ended.
struct Ending {
  // The failure that ended it, and where that was.
  struct Fatal {
    std::string host;
    Error error;
  };

  Status status() const { return fatal ? fatal->error.status : of_files; }
  // How long the ends may take to clean up.
  Duration grace() const;

  std::optional<Fatal> fatal;
  Status of_files = Status::ok;
  bool began = false;  // both ends were started
  bool lost = false;   // then the network or a remote end went away, so another try may work
  bool one_empty_directory = false;  // was all the source, and may have become the destination
  // An end's thread is blocked in a file system, so the Controller must not be destroyed.
  bool stuck = false;
};

// Thrown to end a copy.
struct HostError : Error {
  HostError(std::string where, Error what) : Error(std::move(what)), host(std::move(where)) {}
  std::string host;
};

// What runs a copy has besides its command.
struct Setting {
  Launcher& launcher;
  View& view;
  Printer& printer;
  int signal_fd;  // it becomes readable when the user interrupts
};

// One end, as the client sees it.
struct Party {
  void start(Launcher& launcher);
  wire::Channel& channel() const { return end->channel(); }
  void send(const auto& message) const { channel().send(wire::encode(message)); }

  // Gives `take` the frames that have come, all but the Hello. Throws if the end has gone early.
  void serve(const Setting& setting, PollSet& set, const std::function<void(wire::Frame)>& take);
  // An end that has used up its window of reports waits for this.
  void take_more_reports();
  // Sends it more of the operands, and returns true once it has them all.
  bool feed(const Command& command);
  // Returns the gravest of their statuses. `node` is for a change, if several ends make them.
  Status show(const wire::Reports& reports, View& view, const std::string& node = "");
  void relay_shell_messages(const Setting& setting) const;
  Error explain_silence(const Command& command) const;

  Location location;
  bool sends = false;
  Patience silence;
  std::unique_ptr<launch::Launched> end;
  OperandFeed operands;
  wire::Hello hello;
  bool greeted = false;
  bool done = false;
  std::uint32_t reports_owed = 0;
};

// As in rsync, a failure outranks a file that vanished, and that outranks --max-delete.
Status graver(Status a, Status b);
inline Patience silence_limit(const Command& command) {
  return {std::chrono::seconds(command.timeout_seconds), Clock::now()};
}

}  // namespace rdcp::cli
