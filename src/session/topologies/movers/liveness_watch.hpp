#pragma once

#include <map>

#include "rdcp/base/watchdog.hpp"
#include "rdcp/session/topology.hpp"

namespace rdcp::session {

// Gives up the movers that are silent or stalled. The job's own timeouts are long, as a copy that
// gives up has failed. A mover can be given up much sooner, as the others take its work.
class LivenessWatch {
 public:
  LivenessWatch(const JobSpec& spec, Topology::Actions& actions, const Layout& layout)
      : spec_(spec), actions_(actions), layout_(layout) {}

  void joined(GroupId group, Time now);
  void left(GroupId group) { movers_.erase(group); }
  bool has_joined(GroupId group) const { return movers_.contains(group); }
  void hear(EndId end, const wire::Heartbeat& heartbeat);
  // See Topology::tick().
  void tick(Time now, bool held_up);

 private:
  struct End {
    Watchdog silence;
    std::uint64_t activity = 0;
    bool idle = false;
    std::string busy_with;
  };

  struct Mover {
    // Returns why the mover may be given up, if it may.
    std::optional<Error> check(Time now, bool held_up);
    bool is_doubtful() const;

    std::array<End, 2> ends;  // the receiver, then the sender
    Watchdog stall;
  };

  const JobSpec& spec_;
  Topology::Actions& actions_;
  const Layout& layout_;
  std::map<GroupId, Mover> movers_;
  std::map<std::string, GroupId> stalled_paths_;  // the first mover that each has stalled
  bool waiting_ = false;  // for most of the movers, as the user has been told
};

}  // namespace rdcp::session
