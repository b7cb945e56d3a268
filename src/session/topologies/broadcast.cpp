// A broadcast has a group for each node, and last one for the origin. This file passes on the
// messages of wire/broadcast.hpp. The RelayWatch judges which nodes are fit to relay, and the
// Dispatcher keeps the edges in step with that.
#include <algorithm>
#include <deque>
#include <functional>

#include "rdcp/session/topology.hpp"
#include "relay_watch.hpp"

namespace rdcp::session {
namespace {

using namespace std::chrono_literals;

// A node that has been told to finish has only its last counts to give.
constexpr auto kFinishingWait = 2s;

class Broadcast final : public Topology, Dispatcher::Actions {
 public:
  using Topology::Topology;

  // The nodes are started from both ends of the list, where the roots of the two trees are.
  Layout layout() const override {
    Layout layout{.start_order = {origin_.group}};
    for (GroupId place = 0; place < nodes_.size(); ++place) {
      const std::string& host = spec_.destination.hosts[place];
      layout.groups.push_back({.receiver = spec_.destination.on(host), .node = host});
      layout.start_order.push_back(place % 2 == 0 ? place / 2 : origin_.group - 1 - place / 2);
    }
    layout.groups.push_back({.sender = spec_.source});
    return layout;
  }

  // The manifest lists the first node's sums. The Coordinator checks that the others' are the same.
  void adapt_job(EndId end, wire::Job& job) const override {
    job.report_sums = job.report_sums && end.group == 0;
  }

  bool under_way() const override { return walking_; }

  void launched(GroupId group, Time now) override {
    if (group != origin_.group) relays_.launched(group, now);
  }

  void joined(GroupId group, Time now) override {
    if (group == origin_.group) {
      origin_joined_ = true;
      return;
    }
    Node& node = nodes_[group];
    node.address = askers_.size();
    askers_.push_back(group);
    relays_.joined(group, now);
    for (const wire::Frame& frame : announcements_) actions_.send({group}, frame);
    dispatcher_.join(group);
  }

  void finished(GroupId group) override {
    if (!released_) throw protocol_error("it is done before its time");
    (group == origin_.group ? origin_finished_ : nodes_[group].finished) = true;
  }

  void left(GroupId group) override {
    if (group == origin_.group || released_) return;
    nodes_[group] = {.over = nodes_[group].over};
    relays_.left(group);
    dispatcher_.remove(group);
  }

  void retired(GroupId group) override {
    left(group);
    if (group != origin_.group) nodes_[group].over = true;
  }

  void hear(EndId end, const wire::Heartbeat& heartbeat) override {
    relays_.hear(end == origin_ ? Trees::kOrigin : end.group, heartbeat);
    if (end == origin_ || !heartbeat.complete || std::exchange(nodes_[end.group].over, true))
      return;
    dispatcher_.complete(end.group);
    // A node reports its own troubles, but not those of the source.
    const Error spoiled(of_spoiled_, "it lacks files that the source could not give");
    actions_.complete(end.group,
                      heartbeat.files.failed > 0 ? std::optional(spoiled) : std::nullopt);
  }

  void receive(EndId end, wire::Frame&& frame) override {
    end == origin_ ? receive_from_origin(std::move(frame))
                   : receive_from_node(nodes_[end.group], std::move(frame));
  }

  bool survives_loss_of(wire::Edge edge) override { return released_ || dispatcher_.broke(edge); }

  void advance(Time now) override {
    if (!origin_joined_) return;
    if (released_) return stop_when_finished(now - *released_);
    start_walk();
    put_queries();
    dispatcher_.advance();
    if (!std::ranges::all_of(nodes_, &Node::over)) return;
    released_ = now;
    actions_.send(origin_, wire::encode(wire::Finished{}));
    send_to_nodes(wire::encode(wire::Finished{}));
  }

  void tick(Time now, bool held_up) override { relays_.tick(now, held_up); }

 private:
  struct Node {
    // A node has this once it has joined. It gets a new one each time, so that it is never given
    // an answer that was meant for an earlier try.
    std::optional<std::size_t> address;
    bool ready = false;
    bool over = false;
    bool finished = false;
    std::size_t queued_bytes = 0;  // in its queries that wait here
  };

  // The walk must leave out a destination that lies in the source, so it waits to hear where the
  // destinations are.
  void start_walk() {
    if (walking_) return;
    for (GroupId group = 0; group < nodes_.size(); ++group) {
      if (!nodes_[group].ready && dispatcher_.trees().relays(group)) return;
    }
    walking_ = std::ranges::any_of(nodes_, &Node::ready);
    if (walking_) actions_.send(origin_, wire::encode(wire::Walk{}));
  }

  // All stop together, as an end that saw another's lanes close would report that as a fault.
  void stop_when_finished(Duration waited) {
    const auto is_awaited = [](const Node& node) { return node.address && !node.finished; };
    if (!origin_finished_ || (waited < kFinishingWait && std::ranges::any_of(nodes_, is_awaited))) {
      return;
    }
    for (GroupId group = 0; group <= origin_.group; ++group) actions_.stop(group);
  }

  void send_to_nodes(const wire::Frame& frame) {
    for (GroupId group = 0; group < nodes_.size(); ++group) actions_.send({group}, frame);
  }

  // Empty if the node that asked has left since.
  std::optional<GroupId> asker_of(const wire::Query& query) const {
    if (query.address >= askers_.size()) throw protocol_error("it answers what was not asked");
    const GroupId group = askers_[query.address];
    return nodes_[group].address == query.address ? std::optional(group) : std::nullopt;
  }

  void receive_from_origin(wire::Frame frame) {
    if (frame.type == wire::Type::query && unanswered_ > 0) {
      --unanswered_;
      const std::optional<GroupId> asker = asker_of(wire::decode<wire::Query>(frame));
      if (asker && !released_) actions_.send({*asker}, std::move(frame));
      return;
    }
    if (frame.type != wire::Type::begin) {
      const wire::ReadResult::State state = wire::decode<wire::Spoiled>(frame).result.state;
      if (state == wire::ReadResult::State::failed) of_spoiled_ = Status::partial;
      if (state == wire::ReadResult::State::vanished)
        of_spoiled_ = worse_status(of_spoiled_, Status::vanished);
    }
    if (!released_) send_to_nodes(frame);
    announcements_.push_back(std::move(frame));
  }

  void receive_from_node(Node& node, wire::Frame frame) {
    constexpr std::size_t kMostQueuedBytes = 4 * wire::kMaxFrameBytes;
    if (frame.type == wire::Type::ready && !std::exchange(node.ready, true)) {
      return actions_.send(origin_, std::move(frame));
    }
    auto query = wire::decode<wire::Query>(frame);
    query.address = static_cast<std::uint32_t>(node.address.value_or(0));
    node.queued_bytes += query.body.size() + sizeof query;
    if (node.queued_bytes > kMostQueuedBytes) throw protocol_error("it ignores its windows");
    queries_.push_back(std::move(query));
  }

  void put_queries() {
    for (; !queries_.empty() && unanswered_ < wire::kMostUnansweredQueries; queries_.pop_front()) {
      const wire::Query& query = queries_.front();
      const std::optional<GroupId> asker = asker_of(query);
      if (!asker) continue;
      nodes_[*asker].queued_bytes -= query.body.size() + sizeof query;
      ++unanswered_;
      actions_.send(origin_, wire::encode(query));
    }
  }

  void attach(wire::Edge edge, const TreeEdge& ends) override {
    const EndId parent = ends.parent == Trees::kOrigin ? origin_ : EndId{ends.parent};
    actions_.connect(edge, parent, {ends.child}, ends.tree);
  }

  void detach(wire::Edge edge, const TreeEdge& /*ends*/) override { actions_.disconnect(edge); }

  std::vector<Node> nodes_{spec_.destination.hosts.size()};
  const EndId origin_{static_cast<GroupId>(nodes_.size()), true};
  Dispatcher dispatcher_{*this, nodes_.size()};
  RelayWatch relays_{dispatcher_, nodes_.size()};
  bool origin_joined_ = false;
  bool origin_finished_ = false;
  bool walking_ = false;
  std::optional<Time> released_;            // when every end was told to finish
  std::vector<wire::Frame> announcements_;  // from the origin, for each node that joins later
  Status of_spoiled_ = Status::ok;
  std::vector<GroupId> askers_;  // by address
  std::deque<wire::Query> queries_;
  std::size_t unanswered_ = 0;
};

}  // namespace

std::unique_ptr<Topology> make_broadcast(const JobSpec& spec, Topology::Actions& actions) {
  return std::make_unique<Broadcast>(spec, actions);
}

}  // namespace rdcp::session
