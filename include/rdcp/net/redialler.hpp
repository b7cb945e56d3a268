#pragma once

#include "rdcp/wire/lanes.hpp"

namespace rdcp::net {

// Decides when the receiving end looks for better lanes than it has, and whether what it finds is
// worth changing to. It makes no system call.
//
// It looks while a lane or a rail is lost, or a better transport may come to work. The pause
// between two probes doubles, and starts short again once lanes have lasted a while.
class Redialler {
 public:
  struct Lanes {
    wire::Transport transport{};
    std::uint32_t rails = 0;
  };

  // See wire::Choice for `hope`.
  void lanes_started(Lanes lanes, std::optional<wire::Transport> hope, Time now);
  void lane_lost(Time now);

  // The probe to make now, if one is due. Its result must then be given to is_better().
  std::optional<wire::Renegotiate> probe(Time now) const;
  // `live_rails` is how many the lanes have at this moment.
  bool is_better(Lanes found, std::uint32_t live_rails, Time now);

 private:
  static constexpr Duration kShortestPause = std::chrono::seconds(1);
  static constexpr Duration kLongestPause = std::chrono::seconds(64);

  wire::Transport transport_{};
  wire::Transport best_ = wire::Transport::tunnel;  // the best that has worked, or may yet work
  std::array<std::uint32_t, 5> most_rails_{};       // by transport
  bool lacks_rails_ = false;
  bool lacks_lanes_ = false;
  Time started_;
  Time next_probe_;
  Duration pause_ = kShortestPause;
};

}  // namespace rdcp::net
