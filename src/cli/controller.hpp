#pragma once

#include "output/manifest.hpp"
#include "party.hpp"
#include "stall_watch.hpp"

namespace rdcp::cli {

// Launches both ends, passes their messages to each other, and shows what they report. Whether an
// end is a thread here or a process far away makes no difference to it.
class Controller : Pinned {
 public:
  Controller(const Command& command, const Setting& setting, State& state, Time started);

  // Shows all but the failure that ends it, and the summary.
  Ending run();

 private:
  void conclude_manifest(bool whole);
  void launch(Party& party);
  void await_login(Party& party);
  void route_until_done();
  void serve(Party& party, PollSet& set);
  void take(Party& party, wire::Frame frame);
  [[noreturn]] void fail_with(wire::Failure failure);
  void brief_parties();
  void show(Party& party, const wire::Reports& reports);
  void note_inventory(const Party& party, const wire::Frame& frame);
  void note_lanes(const Party& party, const wire::LanesUp& lanes);
  State::Checkup& checkup_of(const Party& party) { return state_.checkups.at(party.sends ? 0 : 1); }
  void tick(Time now);
  void check_patience(Time now);
  void shut_down(Duration grace);
  Party& other_than(const Party& party) { return parties_.at(party.sends ? 1 : 0); }
  const wire::Heartbeat& heartbeat_of(const Party& party) const {
    return party.sends ? state_.sender : state_.receiver;
  }
  bool manifest_behind() { return manifest_ && manifest_->behind(); }
  bool all_greeted() const { return parties_[0].greeted && parties_[1].greeted; }
  bool prompting(const Party& party) const {
    return !command_.unattended && party.end->prompting();
  }

  const Command& command_;
  const Setting setting_;
  View& view_;
  State& state_;
  const Time started_;
  Time next_tick_;
  StallWatch progress_;
  std::array<Party, 2> parties_;  // the sender, then the receiver
  wire::Secret secret_{};
  std::unique_ptr<Manifest> manifest_;
  bool jobs_assigned_ = false;
  std::size_t lanes_reported_ = 0;
  Ending ending_;
};

// Makes a Controller and runs it. One that is stuck is never destroyed.
Ending run_controller(const Command& command, const Setting& setting, State& state, Time started);

}  // namespace rdcp::cli
