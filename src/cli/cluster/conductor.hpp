#pragma once

#include <deque>
#include "../stall_watch.hpp"

#include "edge_book.hpp"

namespace rdcp::cli {

// The Controller of a broadcast. It starts the origin and the nodes, tells them which edges to
// make, and passes on their messages. No file data goes through it, but for a tunnel's or a
// Fetch's. What fails at the origin ends the copy, and what fails at a node ends only that node.
class Conductor final : transfer::Dispatcher::Actions, Pinned {
 public:
  Conductor(const Command& command, const Setting& setting, State& state);

  // Shows all but the result.
  Ending run();

 private:
  using Node = transfer::Trees::Node;
  using Link = transfer::Dispatcher::Link;
  static constexpr Node kOrigin = transfer::Trees::kOrigin;

  struct Member {
    Node node = 0;
    Party party;
    StallWatch progress;
    Patience steadiness;  // a relay that uses this up is shunned
    Time launched;
    bool briefed = false;
    bool ready = false;
    bool gone = false;
    wire::Heartbeat heartbeat;
    std::size_t queued_bytes = 0;  // of its queries

    bool present() const { return party.end && !gone; }
  };

  // conductor.cpp: the loop, and who is started, waited for and given up.
  Member member_for(Node node, Location location) const;
  void check_descriptors() const;
  void turn(PollSet& set);
  void launch_more();
  void serve(Member& member, PollSet& set);
  void brief(Member& member);
  void start_walk();
  void guard(Member& member, const std::function<void()>& step);
  void drop(Member& member, Error why);
  void conclude(const Member& member, Status status);
  void tick(Time now);
  void check_patience(Member& member, Time now);
  bool is_late(const Member& member, Time now) const;
  bool is_awaited(const Member& member) const;
  void shut_down(Ending& ending);

  // routing.cpp: the messages.
  void take(Member& member, wire::Frame frame);
  void take_reports(Member& member, const wire::Reports& reports);
  void take_from_origin(wire::Frame frame);
  void take_from_node(Member& member, wire::Frame frame);
  void take_heartbeat(Member& member, wire::Heartbeat heartbeat);
  void pass_along_edge(const Member& from, wire::Frame frame);
  void take_detach(const Member& from, wire::Detach detach);
  void put_queries();
  void note_counts(const Member& member);
  void note_activity(Member& member);
  void send(Member& member, wire::Frame frame);
  void attach(wire::Edge edge, const Link& link) override;
  void detach(wire::Edge edge, const Link& link) override;

  Member& at(Node node) { return node == kOrigin ? origin_ : nodes_.at(node); }
  // Null if the edge has been detached, or is not this member's.
  const Link* link_of(wire::Edge edge, const Member& member) const;

  const Command& command_;
  const Setting setting_;
  State& state_;
  const Time started_ = Clock::now();
  Time next_tick_;
  Member origin_;
  std::vector<Member> nodes_;
  transfer::Dispatcher dispatcher_;
  EdgeBook edges_;
  StallWatch progress_;  // of all together

  std::size_t launched_ = 0;
  std::size_t logged_in_ = 0;
  Duration login_time_{};  // of those together
  std::vector<Node> leaving_;
  bool walking_ = false;
  std::optional<Time> released_;
  std::vector<wire::Frame> announcements_;  // the origin's, for every node
  Status of_spoiled_ = Status::ok;
  std::deque<wire::Query> queries_;
  std::size_t unanswered_ = 0;
};

}  // namespace rdcp::cli
