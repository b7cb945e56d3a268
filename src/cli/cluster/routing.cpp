// The Conductor's part in the messages of wire/broadcast.hpp.
#include "../briefing.hpp"
#include "conductor.hpp"
#include "rdcp/crypto/keys.hpp"

namespace rdcp::cli {

using wire::Type;

void Conductor::take(Member& member, wire::Frame frame) {
  if (member.gone) return;
  if (frame.type == Type::failure) throw edges_.explain(wire::decode<wire::Failure>(frame), {});
  if (!member.briefed) throw wire::unexpected(frame);
  switch (frame.type) {
    case Type::heartbeat:
      return take_heartbeat(member, wire::decode<wire::Heartbeat>(frame));
    case Type::reports:
      return take_reports(member, wire::decode<wire::Reports>(frame));
    case Type::on_edge:
      return pass_along_edge(member, std::move(frame));
    case Type::detach:
      return take_detach(member, wire::decode<wire::Detach>(frame));
    case Type::done:
      if (!released_) throw wire::unexpected(frame);
      member.party.done = true;
      return;
    default:
      return member.party.sends ? take_from_origin(std::move(frame))
                                : take_from_node(member, std::move(frame));
  }
}

void Conductor::take_reports(Member& member, const wire::Reports& reports) {
  const Status status = member.party.show(reports, setting_.view, member.party.location.host);
  if (member.node == kOrigin) {
    state_.of_files = graver(state_.of_files, status);
    return;
  }
  NodeState& node = state_.nodes[member.node];
  node.status = graver(node.status, status);
  for (const Error& problem : reports.problems) {
    if (problem.status != Status::ok) node.error = problem.message();
  }
}

void Conductor::take_from_origin(wire::Frame frame) {
  if (frame.type == Type::query && unanswered_ > 0) {
    --unanswered_;
    const Node node = wire::decode<wire::Query>(frame).address;
    if (node >= nodes_.size()) throw wire::unexpected(frame);
    return send(nodes_[node], std::move(frame));
  }
  if (frame.type != Type::begin && frame.type != Type::spoiled) throw wire::unexpected(frame);
  if (frame.type == Type::spoiled) {
    const bool vanished = wire::decode<wire::Spoiled>(frame).vanished;
    of_spoiled_ = graver(of_spoiled_, vanished ? Status::vanished : Status::partial);
  }
  for (Member& member : nodes_) {
    if (member.briefed) send(member, frame);
  }
  announcements_.push_back(std::move(frame));
}

void Conductor::take_from_node(Member& member, wire::Frame frame) {
  constexpr std::size_t kMostQueuedBytes = 4 * wire::kMaxFrameBytes;
  if (frame.type == Type::ready && !std::exchange(member.ready, true)) {
    return send(origin_, std::move(frame));
  }
  auto query = wire::decode<wire::Query>(frame);
  query.address = member.node;
  member.queued_bytes += query.body.size() + sizeof query;
  if (member.queued_bytes > kMostQueuedBytes) throw protocol_error("it ignores its windows");
  queries_.push_back(std::move(query));
}

// An answer may be a megabyte, so few are awaited at once, however many nodes ask.
void Conductor::put_queries() {
  constexpr std::size_t kMostUnanswered = 32;
  for (; !queries_.empty() && unanswered_ < kMostUnanswered; queries_.pop_front()) {
    const wire::Query& query = queries_.front();
    Member& member = nodes_[query.address];
    member.queued_bytes -= query.body.size() + sizeof query;
    if (member.gone || released_) continue;
    ++unanswered_;
    origin_.party.send(query);
  }
}

void Conductor::take_heartbeat(Member& member, wire::Heartbeat heartbeat) {
  if (heartbeat.activity != member.heartbeat.activity) note_activity(member);
  for (const wire::EdgeCounts& counts : heartbeat.edges) {
    const Link* link = link_of(counts.edge, member);
    if (link != nullptr && link->parent == member.node) edges_.count(*link, counts);
  }
  if (member.node == kOrigin)
    edges_.count_fetched(heartbeat.bytes_fetched - member.heartbeat.bytes_fetched);
  member.heartbeat = std::move(heartbeat);
  note_counts(member);
  if (member.node == kOrigin || !member.heartbeat.complete) return;

  NodeState& node = state_.nodes[member.node];
  if (node.over()) return;
  // It reports only its own troubles.
  if (node.status == Status::ok && node.files.failed > 0) {
    node.status = of_spoiled_;
    node.error = "it lacks files that the source could not give";
  }
  dispatcher_.complete(member.node);
  conclude(member, node.status);
}

void Conductor::note_activity(Member& member) {
  progress_.renew();
  member.progress.renew();
  member.steadiness.renew();
}

void Conductor::note_counts(const Member& member) {
  if (member.node == kOrigin) return;
  NodeState& node = state_.nodes[member.node];
  node.files = member.heartbeat.files;
  node.bytes_received = State::bytes_of(member.heartbeat);
  node.bytes_done =
      std::min(node.files.bytes_needed,
               node.bytes_received + member.heartbeat.bytes_in_holes + node.files.bytes_resumed);
}

const Conductor::Link* Conductor::link_of(wire::Edge edge, const Member& member) const {
  const Link* link = dispatcher_.find(edge);
  return link != nullptr && (link->parent == member.node || link->child == member.node) ? link
                                                                                        : nullptr;
}

void Conductor::pass_along_edge(const Member& from, wire::Frame frame) {
  auto message = wire::decode<wire::OnEdge>(frame);
  const wire::Edge edge = message.address;
  const Link* link = link_of(edge, from);
  if (link == nullptr) return;
  const bool down = link->parent == from.node;
  if (message.type != Type::lanes_up)
    return send(at(down ? link->child : link->parent), std::move(frame));
  state_.by_srun = setting_.launcher.used_only_srun();
  edges_.hear_lanes(edge, *link, down, wire::decode<wire::LanesUp>(std::move(message).open()));
}

void Conductor::take_detach(const Member& from, wire::Detach detach) {
  const Link* found = link_of(detach.edge, from);
  if (found == nullptr || released_) return;
  const Link link = *found;
  if (dispatcher_.broke(detach.edge)) return;
  drop(nodes_[link.child], edges_.explain(std::move(detach.failure), link));
}

void Conductor::send(Member& member, wire::Frame frame) {
  if (!member.present() || released_) return;
  guard(member, [&] {
    wire::Channel& channel = member.party.channel();
    if (channel.backlog_bytes() > wire::kMaxBacklogBytes) throw protocol_error("it does not read");
    channel.send(std::move(frame));
  });
}

// The child listens, as a destination does in an ordinary copy.
void Conductor::attach(wire::Edge edge, const Link& link) {
  const Location& parent = at(link.parent).party.location;
  wire::Attach attach{edge, link.tree};
  attach.remote_parent = parent.remote();
  attach.parent = parent.remote() ? parent.host : "the source";
  if (!parent.remote())
    attach.meeting.listener_address = address_if_dialable(state_.nodes[link.child].host);
  crypto::fill_random(attach.secret);
  for (const Node node : {link.child, link.parent}) {
    attach.sends = node == link.parent;
    attach.meeting.listens = !attach.sends;
    if (at(node).present()) at(node).party.send(attach);
  }
}

void Conductor::detach(wire::Edge edge, const Link& link) {
  for (const Node node : {link.parent, link.child}) {
    if (at(node).present()) at(node).party.send(wire::Detach{edge});
  }
}

}  // namespace rdcp::cli
