#include "edges.hpp"

#include "../lanes/copy_lane.hpp"

namespace rdcp::engine {

wire::Failure current_failure() {
  try {
    throw;
  } catch (NoLanes& none) {
    return {Error(Status::network, "cannot set up lanes"), std::move(none.obstacles)};
  } catch (...) {
    return {current_error(), {}};
  }
}

void Edges::serve(Role& role) {
  role_ = &role;
  if (!has_sole()) return;
  const wire::Job& job = context_.job;
  add({kSole, 0, job.sends, job.rendezvous, job.secret, job.remote_source});
  if (context_.shortcut && !job.sends) context_.shortcut->attach(&role.sink());
  // A transport that the user insists on must work, whether or not there is anything to send.
  if (job.lanes.transport != wire::Transport::automatic) sole().start(false);
}

void Edges::stop() {
  if (context_.shortcut && !context_.job.sends) context_.shortcut->attach(nullptr);
  for (const auto& [edge, lanes] : edges_) lanes->stop();
}

void Edges::need_lanes(bool small_job) {
  context_.channel.send(wire::encode(wire::NeedLanes{small_job}));
  context_.post([this, small_job] { sole().start(small_job); });
}

LaneSet* Edges::find(wire::Edge edge) {
  const auto found = edges_.find(edge);
  return found != edges_.end() ? found->second.get() : nullptr;
}

bool Edges::receive(wire::Frame& frame) {
  using wire::Type;
  if (has_sole() && frame.type == Type::need_lanes && context_.job.sends) {
    sole().start(wire::decode<wire::NeedLanes>(frame).small);
  } else if (has_sole() && frame.type > Type::need_lanes && is_between_ends(frame.type)) {
    sole().receive(std::move(frame));
  } else if (!has_sole() && frame.type == Type::attach) {
    attach(wire::decode<wire::Attach>(frame));
  } else if (!has_sole() && frame.type == Type::detach) {
    detach(wire::decode<wire::Detach>(frame).edge);
  } else if (!has_sole() && frame.type == Type::on_edge) {
    hear(wire::decode<wire::OnEdge>(frame));
  } else {
    return false;
  }
  return true;
}

void Edges::add(const wire::Attach& attach) {
  const auto post = [this, edge = attach.edge](std::function<void()> event) {
    context_.post(
        [this, edge, event = std::move(event)] { guard(edge, [&](LaneSet&) { event(); }); });
  };
  edges_[attach.edge] = std::make_unique<LaneSet>(context_, *role_, attach, post);
}

void Edges::attach(const wire::Attach& attach) {
  if (attach.tree >= wire::kTrees || edges_.contains(attach.edge)) {
    throw protocol_error("an edge is unsound");
  }
  if (edges_.size() == context_.environment.most_edges) {
    const Error refusal(Status::network, "the source serves no more nodes at once");
    return context_.channel.send(wire::encode(wire::Detach{attach.edge, {refusal}}));
  }
  role_->attached(attach);
  add(attach);
  guard(attach.edge, [](LaneSet& lanes) { lanes.start(false); });
}

void Edges::detach(wire::Edge edge) {
  role_->detached(edge);
  edges_.erase(edge);
}

void Edges::hear(wire::OnEdge message) {
  const wire::Edge edge = message.address;
  wire::Frame frame = std::move(message).open();
  guard(edge, [&](LaneSet& lanes) {
    frame.type > wire::Type::need_lanes ? lanes.receive(std::move(frame))
                                        : role_->receive_on(lanes.edge(), frame);
  });
}

void Edges::guard(wire::Edge edge, const std::function<void(LaneSet&)>& step) {
  try {
    if (LaneSet* lanes = find(edge)) step(*lanes);
  } catch (...) {
    if (has_sole()) throw;
    context_.channel.send(wire::encode(wire::Detach{edge, current_failure()}));
    detach(edge);
  }
}

void Edges::pump() {
  for (auto edge = edges_.begin(); edge != edges_.end();) guard((edge++)->first, &LaneSet::pump);
}

void Edges::watch(PollSet& set) const {
  for (const auto& [edge, lanes] : edges_) lanes->watch(set);
}

void Edges::beat() {
  for (const auto& [edge, lanes] : edges_) lanes->beat();
}

void Edges::add_counts(wire::Heartbeat& heartbeat) const {
  if (has_sole()) return edges_.at(kSole)->add_counts(heartbeat);
  for (const auto& [edge, lanes] : edges_) {
    wire::Heartbeat counts;
    lanes->add_counts(counts);
    heartbeat.activity += counts.activity;
    if (!lanes->edge().sends || heartbeat.edges.size() == wire::kMaxListItems) continue;
    heartbeat.edges.push_back({edge, std::move(counts.lane_bytes), counts.bytes_saved});
  }
}

wire::Number Edges::awaited_file(bool sending) const {
  for (const auto& [edge, lanes] : edges_) {
    const wire::Number file = lanes->edge().sends == sending ? lanes->awaited_file() : 0;
    if (file != 0) return file;
  }
  return 0;
}

std::optional<wire::Transport> Edges::transport() const {
  return has_sole() ? edges_.at(kSole)->transport() : std::nullopt;
}

}  // namespace rdcp::engine
