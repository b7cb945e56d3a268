#pragma once

#include "../context.hpp"
#include "../lanes/lane.hpp"

namespace rdcp::engine {

// The owner of the work that a set of lanes does.
class LaneUser : Pinned {
 public:
  virtual ~LaneUser() = default;

  // Called once, before any make_lane().
  virtual void lanes_planned(const wire::LanePlan& plan) = 0;
  virtual std::unique_ptr<Lane> make_lane(LaneKit kit) = 0;
  virtual bool finished() const = 0;
};

// Joins a state machine, the Sender or the Receiver, to the file pool and the lanes. Its methods
// run on the control thread. The pool and the lanes must stop before it is destroyed.
class Role : public LaneUser {
 public:
  virtual void receive(const wire::Frame& frame) = 0;
  virtual void advance() = 0;

  virtual wire::FileTally tally() = 0;
  // Adds what only this kind of role counts.
  virtual void add_counts(wire::Heartbeat& /*heartbeat*/) {}
  // Returns the path of a large file that is on the lanes, or an empty string.
  virtual std::string path_of(wire::Number /*file*/) { return ""; }

  // A role that has lanes of its own overrides these. beat() is called before each Heartbeat.
  virtual wire::Number awaited_file() { return 0; }  // a file that its lanes are writing
  virtual void watch(PollSet& /*set*/) {}
  virtual void beat() {}
  virtual void stop_lanes() {}
};

// Asks for lanes. The argument says whether the job is small.
using NeedLanes = std::function<void(bool)>;

std::unique_ptr<Role> make_sending_role(Context& context);
std::unique_ptr<Role> make_receiving_role(Context& context, NeedLanes need_lanes);
// These two roles copy from standard input or to standard output.
std::unique_ptr<Role> make_pipe_sending_role(Context& context);
std::unique_ptr<Role> make_pipe_receiving_role(Context& context, NeedLanes need_lanes);
std::unique_ptr<Role> make_speed_test_role(Context& context, const NeedLanes& need_lanes);
// These two roles are the ends of a broadcast.
std::unique_ptr<Role> make_origin_role(Context& context);
std::unique_ptr<Role> make_node_role(Context& context);
std::unique_ptr<Role> make_doctor_role(Context& context, const NeedLanes& need_lanes);

}  // namespace rdcp::engine
