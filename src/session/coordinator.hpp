#pragma once

#include <deque>

#include "endpoint.hpp"
#include "group_counts.hpp"
#include "lane_statistics.hpp"
#include "manifest.hpp"
#include "rdcp/session/launcher.hpp"
#include "rdcp/wire/broadcast.hpp"
#include "retries.hpp"
#include "stall_watch.hpp"

namespace rdcp::session {

// Launches the ends that a Topology asks for, passes on their messages, retries those that are
// lost, and adds up one result. It has one thread, and no file data passes through it, except in a
// tunnel.
class Coordinator final : Topology::Actions, NonCopyable {
 public:
  Coordinator(const JobSpec& spec, Observer& observer, int cancel_fd);
  Result run();

 private:
  // A group of the Layout, over all its tries.
  //
  //   waiting ─► starting ─every end has its Job─► working ─► closing ─► waiting again, or closed
  struct Group {
    enum class Phase : std::uint8_t { waiting, starting, working, closing, closed };

    bool open() const { return !failure && (phase == Phase::starting || phase == Phase::working); }
    bool greeted() const;
    bool done() const;
    // A group with one end has it as both.
    Endpoint& end(bool sends) { return sends ? ends.front() : ends.back(); }

    GroupId id = 0;
    NodeState* node = nullptr;  // null for the group that the job depends on
    Retries retries;
    GroupCounts counts;
    Status of_files = Status::ok;  // the gravest problem, which a retry may never meet again
    bool was_launched = false;
    bool had_job = false;
    bool lists_sums = false;  // for the manifest

    // The rest belongs to the present try.
    Phase phase = Phase::waiting;
    Time due;                     // when it is started, or when its ends must have exited
    std::vector<Endpoint> ends;   // the sender comes first
    LaneStatistics::Entry lanes;  // between the two ends
    std::optional<StallWatch> progress;
    std::optional<Failure> failure;
    bool began = false;  // every end has answered
    bool stop_is_due = false;
    bool turned_away = false;  // it goes back into the queue
    bool may_prompt = false;   // time at a password prompt does not count against the timeout
  };

  // An edge between two groups.
  struct Edge {
    EndId from;
    EndId to;
    LaneStatistics::Entry lanes;
  };

  // coordinator.cpp has the loop, and the result.
  std::unique_ptr<Topology> make_topology();
  void check_descriptors() const;
  void run_groups(Duration pause);
  void turn(PollSet& set);
  void tick(Time now);
  void check_timeouts(Group& group, Time now);
  void add_up();
  void conclude(Group& group, Status status);
  void conclude_nodes();
  void report(Error problem) override;
  void fail_job(Error error) override;
  void open_manifest();
  void compare_manifests();
  void conclude_manifest();

  // lifecycle.cpp starts groups, and closes them.
  void start_groups(Time now);
  void start(Group& group, Time now);
  void launch(Group& group);
  bool holds_the_terminal(Group& group);
  void brief(Group& group, PollSet& set);
  void guard(Endpoint& end, const std::function<void()>& step);
  void fail(EndId end, Failure failure) override;
  bool defer(Group& group, const Failure& failure);
  void close_groups(PollSet& set);
  void hang_up(Group& group);
  bool await_exit(Group& group, Time until);
  void settle(Group& group);
  void give_up(Group& group);
  void complete(GroupId id, const std::optional<Error>& shortfall) override;
  void stop(GroupId id) override;

  // routing.cpp handles the messages.
  void serve(Endpoint& end, PollSet& set);
  void take(Endpoint& end, wire::Frame frame);
  void pass_to_partner(Endpoint& end, wire::Frame frame);
  void pass_along_edge(const Endpoint& end, wire::Frame frame);
  void take_heartbeat(Endpoint& end, wire::Heartbeat heartbeat);
  void take_reports(Endpoint& end, wire::Reports reports);
  void take_inventory(const Endpoint& end, const wire::Frame& frame);
  void take_detach(const Endpoint& end, wire::Detach detach);
  void take_failure(EndId end, wire::Failure failure, const Route& route);
  void relay_shell_messages(const Endpoint& end);
  void send(EndId id, wire::Frame frame) override;
  void connect(wire::Edge edge, EndId from, EndId to, std::uint32_t tree) override;
  void disconnect(wire::Edge edge) override;

  const Location& location_of(EndId end) const;
  Route route_of(GroupId id) const { return {location_of({id, true}), location_of({id, false})}; }
  Route route_of(const Edge& edge) const { return {location_of(edge.from), location_of(edge.to)}; }
  // Null if the edge has been disconnected, or is not this end's.
  Edge* find_edge(wire::Edge edge, const Endpoint& end);
  bool manifest_is_behind() { return manifest_ && manifest_->behind(); }

  const JobSpec& spec_;
  Observer& observer_;
  const int cancel_fd_;
  const Time started_ = Clock::now();
  Spill tables_;  // for the Topology
  std::unique_ptr<Topology> topology_;
  const Layout layout_;
  Launcher launcher_;
  Result result_;
  State& state_ = result_.state;
  LaneStatistics lane_statistics_{spec_, state_, observer_};
  std::unique_ptr<Manifest> manifest_;

  std::deque<Group> groups_;
  Group* essential_ = nullptr;   // the group that the job depends on, if there is one
  std::deque<Group*> queue_;     // not started yet
  std::vector<Group*> running_;  // started, and not closed for good
  std::optional<std::size_t> most_at_once_ = layout_.most_at_once;
  std::optional<Failure> refusal_;  // why that was lowered, until the user is told
  std::map<wire::Edge, Edge> edges_;
  Time resume_at_;
  Time next_tick_;
  std::set<std::string> notices_;  // those that many ends might give
};

}  // namespace rdcp::session
