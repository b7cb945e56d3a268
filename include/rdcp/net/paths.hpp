// Which ways lead from the connecting end to the listening one, and what lanes to run on them.
// Apart from survey(), these are pure functions, and both ends get the same answers.
#pragma once

#include "rdcp/net/address.hpp"
#include "rdcp/wire/lanes.hpp"

namespace rdcp::net {

// Describes this host. It leaves RDMA devices untouched unless `with_rdma`.
wire::Survey survey(bool with_rdma);

struct Path {
  wire::Transport transport{};
  Address from;    // for RDMA
  Address listen;  // differs from `dial` behind NAT
  Address dial;
  bool gateway = false;
  std::uint32_t connector_mtu = 0;
  std::uint32_t listener_mtu = 0;
  std::uint32_t megabits = 0;  // of the slower port; 0 if unknown
};

// Best first. Nothing else is ever dialled.
std::vector<Path> find_paths(wire::Transport transport, const wire::Survey& connector,
                             const wire::Survey& listener, const wire::Meeting& meeting);

// Less locked memory than this does not hold one lane of the smallest chunks.
constexpr std::uint64_t kMinLockableBytes = kMiB;

// What a path holds at its full rate.
struct Latency {
  Duration round_trip{};
  std::uint32_t megabits = 0;
};

wire::LanePlan plan_lanes(wire::Transport transport, bool gateway, const wire::LaneOptions& options,
                          const wire::Survey& sender, const wire::Survey& receiver,
                          Latency latency = {});

// Throws unless a plan from the peer is within limits and honours the user's options.
void check_plan(const wire::LanePlan& plan, const wire::LaneOptions& options);

}  // namespace rdcp::net
