#pragma once

#include "rdcp/session/state.hpp"

namespace rdcp::session {

// What the ends of one group have done, over all their tries.
class GroupCounts {
 public:
  void hear(bool sends, wire::Heartbeat heartbeat);
  // Keeps what the try that has ended did, which the ends of the next will know nothing of.
  void carry_over(const wire::CopyOptions& options);

  std::uint64_t fingerprint() const { return receiver_.fingerprint; }
  void show_in(NodeState& node) const;
  // The bytes on the lanes are left to the LaneStatistics.
  void add_to(State& state) const;

 private:
  // In a local copy only the sender has lanes.
  std::uint64_t bytes_done(bool local) const;

  wire::Heartbeat sender_;
  wire::Heartbeat receiver_;
  std::uint64_t bytes_received_ = 0;

  struct Earlier {
    wire::FileTally files;
    std::uint64_t bytes_received = 0;
    std::uint64_t mapped_by_sender = 0;
    std::uint64_t mapped_by_receiver = 0;
    bool moved = false;
  } earlier_;
};

}  // namespace rdcp::session
