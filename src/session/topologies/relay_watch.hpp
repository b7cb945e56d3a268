#pragma once

#include "dispatcher.hpp"
#include "rdcp/base/watchdog.hpp"

namespace rdcp::session {

// Finds the relays of a broadcast that hold other nodes up: those that are late to log in, that
// have stalled, or whose link or disk is much slower than that of a child. It has the Dispatcher
// make leaves of them. One that was late or stalled may relay again once it is working.
class RelayWatch {
 public:
  RelayWatch(Dispatcher& dispatcher, std::size_t nodes) : dispatcher_(dispatcher), nodes_(nodes) {}

  void launched(NodeId node, Time now) { nodes_.at(node) = {now}; }
  void joined(NodeId node, Time now);
  void left(NodeId node) { nodes_.at(node) = {}; }
  // `from` may be the origin.
  void hear(NodeId from, const wire::Heartbeat& heartbeat);
  // While `held_up`, the nodes wait for the user's reader, which is no fault of theirs.
  void tick(Time now, bool held_up);

 private:
  // Other nodes wait this long for a relay that has not logged in yet, or that does nothing.
  static constexpr std::chrono::seconds kStallLimit{5};

  struct Node {
    std::optional<Time> launched;
    bool joined = false;
    bool complete = false;
    bool slow = false;  // this stays, as nothing shows whether a leaf would now keep up
    std::uint64_t activity = 0;
    std::uint64_t bytes_held = 0;  // of the copy, however they came there
    Watchdog steadiness{kStallLimit, {}};
    bool waiting = true;
    std::array<bool, wire::kTrees> backlogged{};  // as its parent in each tree says
    // The recent share of the time in which its own disk or link was what limited it.
    double strain = 0.5;
  };

  bool is_late(const Node& node, Time now) const;
  void find_slow_parents();

  Dispatcher& dispatcher_;
  std::vector<Node> nodes_;
  Duration login_time_{};  // of all that have joined, added up
  int logins_ = 0;
};

}  // namespace rdcp::session
