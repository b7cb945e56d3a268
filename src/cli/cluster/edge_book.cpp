#include "edge_book.hpp"

#include "../explain.hpp"

namespace rdcp::cli {

EdgeBook::EdgeBook(const Command& command, State& state, View& view)
    : source_host_(command.source.host), command_(command), state_(state), view_(view) {}

const Command& EdgeBook::command_for(const Link& link) {
  const bool top = link.parent == transfer::Trees::kOrigin;
  command_.source.host = top ? source_host_ : state_.nodes.at(link.parent).host;
  command_.destination.host = state_.nodes.at(link.child).host;
  return command_;
}

void EdgeBook::tell_once(const Error& notice) {
  if (told_.insert(notice.operation).second) view_.problem("", notice);
}

void EdgeBook::hear_lanes(wire::Edge edge, const Link& link, bool from_parent,
                          const wire::LanesUp& lanes) {
  const Command& command = command_for(link);
  if (misses_rails(lanes, command)) tell_once(explain_left_out(lanes.left_out, command));
  if (!from_parent) return;
  std::vector<std::size_t>& places = entries_[edge].lanes;
  if (places.size() + lanes.links.size() > wire::kMaxLanesEver) {
    throw protocol_error("it reports too many lanes");
  }
  for (std::size_t index = 0; index < lanes.links.size(); ++index) {
    places.push_back(state_.all_lanes.size() + index);
  }
  state_.hear_lanes(lanes);
  state_.back_end = lanes.back_end;
  state_.sender.lane_bytes.resize(state_.all_lanes.size());
  // A node is said to have the worst of its edges'.
  std::optional<wire::Transport>& transport = state_.nodes.at(link.child).transport;
  transport = std::max(lanes.plan.transport, transport.value_or(lanes.plan.transport));
  if (!lanes.obstacles.empty()) {
    const Error notice = explain_fallback(lanes, state_.tunnel_name(), command);
    if (state_.fallback_reason.empty()) state_.fallback_reason = notice.cause;
    tell_once(notice);
  }
  for (const Error& notice : explain_shortfalls(lanes, command)) tell_once(notice);
}

void EdgeBook::count(const Link& link, const wire::EdgeCounts& outlet) {
  Entry& entry = entries_[outlet.edge];
  std::uint64_t more = 0;
  for (std::size_t lane = 0; lane < std::min(entry.lanes.size(), outlet.lane_bytes.size());
       ++lane) {
    const std::uint64_t bytes = outlet.lane_bytes[lane];
    more += bytes - std::exchange(state_.sender.lane_bytes.at(entry.lanes[lane]), bytes);
  }
  state_.sender.bytes_saved +=
      outlet.bytes_saved - std::exchange(entry.bytes_saved, outlet.bytes_saved);
  if (link.parent == transfer::Trees::kOrigin) {
    state_.bytes_from_source = state_.bytes_from_source.value_or(0) + more;
  } else {
    state_.nodes.at(link.parent).bytes_relayed += more;
  }
}

// It goes by the control channels, which is what a tunnel is.
void EdgeBook::count_fetched(std::uint64_t bytes) {
  if (bytes == 0) return;
  const std::size_t lane = fetch_lane_.value_or(state_.all_lanes.size());
  if (!std::exchange(fetch_lane_, lane)) {
    state_.all_lanes.push_back({wire::Transport::tunnel, wire::Seal::xxh128});
    state_.sender.lane_bytes.resize(lane + 1);
  }
  state_.sender.lane_bytes.at(lane) += bytes;
  state_.bytes_from_source = state_.bytes_from_source.value_or(0) + bytes;
}

Error EdgeBook::explain(wire::Failure failure, const std::optional<Link>& link) {
  return explain_failure(std::move(failure), link ? command_for(*link) : command_);
}

}  // namespace rdcp::cli
