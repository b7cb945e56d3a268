#include "rdcp/session/state.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

namespace rdcp::session {

using wire::Transport;

void State::hear_sender(wire::Heartbeat heartbeat) {
  sender = std::move(heartbeat);
  const std::vector<std::uint64_t>& before = earlier.sender.lane_bytes;
  sender.lane_bytes.insert(sender.lane_bytes.begin(), before.begin(), before.end());
  sender.bytes_mapped += earlier.sender.bytes_mapped;
  sender.bytes_saved += earlier.sender.bytes_saved;
}

// To a later connection, what an earlier one copied is up to date, or has left the source.
void State::hear_receiver(wire::Heartbeat heartbeat) {
  receiver = std::move(heartbeat);
  receiver.bytes_mapped += earlier.receiver.bytes_mapped;
  wire::FileTally& files = receiver.files;
  const wire::FileTally& before = earlier.receiver.files;
  const std::uint64_t copied = std::min(before.copied, files.skipped);
  const std::uint64_t linked = std::min(before.linked, files.skipped - copied);
  files.skipped -= copied + linked;
  const std::uint64_t gone = earlier.moved ? before.copied - copied : 0;
  files.listed.files += gone;
  files.needed += copied + gone;
  files.copied += copied + gone;
  files.linked += linked;
  files.created.add(before.created);
  files.deleted.add(before.deleted);
}

void State::hear_lanes(const wire::LanesUp& started) {
  lanes = started;
  for (const wire::LinkInfo& link : started.links) {
    all_lanes.push_back({started.plan.transport, started.plan.seal, link});
  }
}

void State::add_up_nodes() {
  receiver.files = {.complete = true};
  receiver.lane_bytes.clear();
  for (const NodeState& node : nodes) {
    const bool complete = receiver.files.complete && (node.files.complete || node.over());
    receiver.files.add(node.files);
    receiver.files.complete = complete;
    receiver.lane_bytes.push_back(node.bytes_received);
  }
}

void State::reconnect(const wire::CopyOptions& options) {
  landmarks.reconnect();
  sender.lane_bytes.resize(all_lanes.size());
  earlier = {sender, receiver, options.removes_sources()};
  if (!options.stages()) return;
  // What waited to be renamed is done again.
  wire::FileTally& files = earlier.receiver.files;
  files = {.created = {.directories = files.created.directories}, .deleted = files.deleted};
}

std::uint64_t State::bytes_of(const wire::Heartbeat& end) {
  return std::accumulate(end.lane_bytes.begin(), end.lane_bytes.end(), std::uint64_t{0});
}

std::uint64_t State::bytes_on_wire() const {
  return bytes_of(sender) - std::min(sender.bytes_saved, bytes_of(sender));
}

std::uint64_t State::bytes_on(std::size_t lane) const {
  return lane < sender.lane_bytes.size() ? sender.lane_bytes[lane] : 0;
}

std::vector<State::Rail> State::rails() const {
  std::vector<Rail> found;
  for (std::size_t index = 0; index < all_lanes.size(); ++index) {
    const Lane& lane = all_lanes[index];
    const auto same = std::find_if(found.begin(), found.end(), [&](const Rail& rail) {
      const Lane& first = all_lanes[rail.front()];
      return first.transport == lane.transport && first.link.shares_rail_with(lane.link);
    });
    (same != found.end() ? *same : found.emplace_back()).push_back(index);
  }
  return found;
}

std::uint64_t State::bytes_done() const {
  if (!nodes.empty()) {
    return std::transform_reduce(nodes.begin(), nodes.end(), std::uint64_t{0}, std::plus(),
                                 std::mem_fn(&NodeState::bytes_done));
  }
  const wire::Heartbeat& end = local ? sender : receiver;
  return std::min(bytes_of(end) + end.bytes_in_holes + receiver.files.bytes_resumed,
                  receiver.files.bytes_needed);
}

Transport State::transport() const {
  std::map<Transport, std::uint64_t> carried;
  for (std::size_t lane = 0; lane < all_lanes.size(); ++lane) {
    carried[all_lanes[lane].transport] += bytes_on(lane);
  }
  Transport most = lanes ? lanes->plan.transport : Transport::tunnel;
  for (const Lane& lane : all_lanes) {
    if (carried[lane.transport] > carried[most]) most = lane.transport;
  }
  return most;
}

wire::Seal State::seal() const {
  const Transport most = transport();
  const auto found = std::find_if(all_lanes.begin(), all_lanes.end(),
                                  [&](const Lane& lane) { return lane.transport == most; });
  return found != all_lanes.end() ? found->seal : wire::Seal::xxh128;
}

bool State::encrypted() const {
  return !local && std::all_of(all_lanes.begin(), all_lanes.end(), [](const Lane& lane) {
    return lane.seal == wire::Seal::aes_gcm || lane.transport == Transport::tunnel;
  });
}

}  // namespace rdcp::session
