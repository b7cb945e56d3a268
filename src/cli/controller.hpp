#pragma once

#include "output/manifest.hpp"
#include "output/view.hpp"
#include "rdcp/base/patience.hpp"
#include "rdcp/launch/launched.hpp"

namespace rdcp::cli {

// Launches both ends, passes their messages to each other, and shows what they report. Whether an
// end is a thread here or a process far away makes no difference to it.
class Controller : Pinned {
 public:
  // `signal_fd` becomes readable when the user interrupts.
  Controller(const Command& command, const config::Site& site, View& view, Printer& printer,
             int signal_fd);

  Status run();
  // An end's thread is blocked in a file system, so this must not be destroyed.
  bool stuck() const { return stuck_; }

 private:
  struct Party {
    const Location& location;
    bool sends;
    std::unique_ptr<launch::Launched> end;
    Patience silence;
    bool greeted = false;
    bool done = false;
    std::uint32_t reports_owed = 0;
  };

  // The failure that ends the transfer, and where it was.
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
  [[noreturn]] void fail_with(wire::Failure failure) const;
  void assign_job(Party& party);
  void show(Party& party, const wire::Reports& reports);
  void note_lanes(const Party& party, const wire::LanesUp& lanes);
  void relay_shell_messages(Party& party);
  void tick(Time now);
  void check_patience(Time now);
  void shut_down(Duration grace);
  Party& other_than(const Party& party) { return parties_.at(party.sends ? 1 : 0); }
  wire::Heartbeat& heartbeat_of(const Party& party) {
    return party.sends ? state_.sender : state_.receiver;
  }

  const Command& command_;
  const config::Site& site_;
  View& view_;
  Printer& printer_;
  int signal_fd_;
  const Time started_ = Clock::now();
  Time next_tick_;
  Patience progress_;
  std::array<Party, 2> parties_;  // the sender, then the receiver
  wire::Secret secret_{};
  std::shared_ptr<engine::Shortcut> shortcut_;
  std::optional<Manifest> manifest_;
  State state_;
  Status status_ = Status::ok;
  bool stuck_ = false;
};

}  // namespace rdcp::cli
