#pragma once

#include "rdcp/session/topology.hpp"
#include "views.hpp"

namespace rdcp::session {

// Finds out which movers see the real source and destination, and gives the others up. The movers
// vote before any is admitted. One that comes later must see what the winners saw.
class Vote {
 public:
  Vote(const JobSpec& spec, Topology::Actions& actions, const Layout& layout)
      : spec_(spec), actions_(actions), layout_(layout) {}

  // Keeps the result of the vote that an earlier try of the whole job has held.
  void inherit(const Vote& earlier);
  // Throws if no View is due from that end.
  void hear(EndId end, wire::View view);
  void left(GroupId group, bool for_good);
  // Returns the movers that have been admitted since the last call.
  std::vector<GroupId> advance(Time now);
  bool decided() const { return reference_.has_value(); }

 private:
  struct Voter {
    wire::View& view(bool sends) { return sends ? views.source : views.destination; }
    bool is_ready() const { return heard[0] && heard[1] && !judged; }

    Views views;
    std::array<bool, 2> heard{};  // from the receiver, and from the sender
    bool judged = false;
    bool has_left = false;
    bool retired = false;
  };

  void ask_again_if_stale(EndId end);
  void decide(Time now);
  void tell_of_waiting(Time now);
  Error tie() const;
  std::optional<Error> objection_to(Voter& voter, bool before_writing) const;

  const JobSpec& spec_;
  Topology::Actions& actions_;
  const Layout& layout_;
  std::vector<Voter> voters_{spec_.copy.movers};
  std::array<std::vector<std::string>, 2> mount_points_;  // that any receiver has, and any sender
  std::optional<Time> quorum_at_;                         // when most movers had said what they see
  std::optional<Time> first_view_at_;
  bool told_of_waiting_ = false;
  std::optional<Views> reference_;
};

}  // namespace rdcp::session
