#pragma once

#include "operand_feed.hpp"
#include "output/manifest.hpp"
#include "output/view.hpp"
#include "rdcp/base/patience.hpp"
#include "rdcp/launch/launched.hpp"

namespace rdcp::cli {

// How one connection's part of a copy ended.
struct Ending {
  // The failure that ended it, and where that was.
  struct Fatal {
    std::string host;
    Error error;
  };

  Status status() const { return fatal ? fatal->error.status : of_files; }

  std::optional<Fatal> fatal;
  Status of_files = Status::ok;
  bool began = false;  // both ends were started
  bool lost = false;   // then the network or a remote end went away, so another try may work
  bool one_empty_directory = false;  // was all the source, and may have become the destination
  // An end's thread is blocked in a file system, so the Controller must not be destroyed.
  bool stuck = false;
};

// Launches both ends, passes their messages to each other, and shows what they report. Whether an
// end is a thread here or a process far away makes no difference to it.
class Controller : Pinned {
 public:
  // `signal_fd` becomes readable when the user interrupts.
  Controller(const Command& command, const config::Site& site, State& state, Time started,
             View& view, Printer& printer, int signal_fd);

  // Shows all but the failure that ends it, and the summary.
  Ending run();

 private:
  struct Party {
    const Location& location;
    bool sends;
    std::unique_ptr<launch::Launched> end;
    Patience silence;
    OperandFeed operands;
    wire::Hello hello;
    bool greeted = false;
    bool done = false;
    std::uint32_t reports_owed = 0;
  };

  struct Fatal : Error {
    Fatal(std::string where, Error what) : Error(std::move(what)), host(std::move(where)) {}
    std::string host;
  };

  void launch(Party& party);
  std::unique_ptr<launch::Launched> start_end(const Party& party);
  void await_login(Party& party);
  void route_until_done();
  void serve(Party& party, PollSet& set);
  void take(Party& party, wire::Frame frame);
  [[noreturn]] void fail_with(wire::Failure failure);
  void brief_parties();
  // Returns whether to compress.
  bool agree_on_features();
  void show(Party& party, const wire::Reports& reports);
  void note_inventory(const Party& party, const wire::Frame& frame);
  void note_lanes(const Party& party, const wire::LanesUp& lanes);
  State::Checkup& checkup_of(const Party& party) { return state_.checkups.at(party.sends ? 0 : 1); }
  void relay_shell_messages(Party& party);
  void tick(Time now);
  void check_patience(Time now);
  void shut_down(Duration grace);
  Party& other_than(const Party& party) { return parties_.at(party.sends ? 1 : 0); }
  const wire::Heartbeat& heartbeat_of(const Party& party) const {
    return party.sends ? state_.sender : state_.receiver;
  }
  bool prompting(const Party& party) const {
    return !command_.unattended && party.end->prompting();
  }

  const Command& command_;
  const config::Site& site_;
  View& view_;
  Printer& printer_;
  int signal_fd_;
  State& state_;
  const Time started_;
  Time next_tick_;
  Patience progress_;
  std::array<Party, 2> parties_;  // the sender, then the receiver
  wire::Secret secret_{};
  std::shared_ptr<engine::Shortcut> shortcut_;
  std::optional<Manifest> manifest_;
  bool jobs_assigned_ = false;
  std::size_t sets_of_lanes_ = 0;
  Ending ending_;
};

// Makes a Controller and runs it. One that is stuck is never destroyed.
Ending run_controller(const Command& command, const config::Site& site, State& state, Time started,
                      View& view, Printer& printer, int signal_fd);

}  // namespace rdcp::cli
