#pragma once

#include <unordered_set>

#include "rdcp/session/topology.hpp"

namespace rdcp::session {

// What each mover has done, however often it was started. An entry counts for the mover that has
// ended it, however many have had it, and a problem counts once, however many have met it.
class Tallies {
 public:
  Tallies(std::size_t movers, std::pmr::memory_resource* tables)
      : shares_(movers), problems_(tables) {}

  void add(GroupId mover, const wire::FileTally& tally) { shares_.at(mover).files.add(tally); }
  void hear_sender(GroupId mover, const wire::Heartbeat& heartbeat);
  void end_try(GroupId mover);
  void drop_repeats(std::vector<Error>& problems);
  void note_fault() { faulty_ = true; }
  // True if something has failed, and the mover that knew why was lost before it had said so.
  bool has_unexplained_failure() const;

  // `pending` counts the files that are needed, and wait for a mover or are with one.
  void add_up(State& state, const wire::FileTally& pending, bool complete) const;

 private:
  struct Share {
    wire::FileTally files;
    // The first of each is for the mover's earlier tries, and the second for the present one.
    std::array<std::uint64_t, 2> bytes{};
    std::array<std::uint64_t, 2> bytes_in_holes{};
  };

  std::vector<Share> shares_;
  std::pmr::unordered_set<std::uint64_t> problems_;  // their hashes
  bool explained_ = false;
  bool faulty_ = false;
};

}  // namespace rdcp::session
