#pragma once

#include "../context.hpp"
#include "../lanes/block_sink.hpp"
#include "rdcp/wire/broadcast.hpp"

namespace rdcp::engine {

class Edges;

// What an end does for its job. Most roles join a state machine, the Sender or the Receiver, to the
// file pool and the lanes. Its methods run on the control thread. The pool and the lanes must stop
// before it is destroyed.
class Role : NonCopyable {
 public:
  Role(Context& context, Edges& edges) : context_(context), edges_(edges) {}
  virtual ~Role() = default;

  virtual void receive(const wire::Frame& frame) { throw wire::unexpected(frame); }
  virtual void advance() {}
  virtual void watch(PollSet& /*set*/) {}
  virtual bool finished() const = 0;

  // beat() is called once in each heartbeat period. The edges' counts are in `heartbeat` already.
  virtual void beat() {}
  virtual void add_counts(wire::Heartbeat& /*heartbeat*/) {}
  // Returns the path of a large file that is on the lanes, or an empty string.
  virtual std::string path_of(wire::Number /*file*/) { return ""; }

  virtual BlockSink& sink() { return no_data_; }
  // This is called once for each edge, before its first lanes start.
  virtual void lanes_planned(wire::Edge /*edge*/, const wire::LanePlan& /*plan*/) {}
  // Only in a broadcast do edges come and go, and carry messages for the role.
  virtual void attached(const wire::Attach& /*attach*/) {}
  virtual void detached(wire::Edge /*edge*/) {}
  virtual void receive_on(const wire::Attach& /*edge*/, const wire::Frame& /*frame*/) {}

 protected:
  Context& context_;
  Edges& edges_;

 private:
  BlockSink no_data_;
};

std::unique_ptr<Role> make_sending_role(Context& context, Edges& edges);
std::unique_ptr<Role> make_receiving_role(Context& context, Edges& edges);
// These two roles copy from standard input or to standard output.
std::unique_ptr<Role> make_pipe_sending_role(Context& context, Edges& edges);
std::unique_ptr<Role> make_pipe_receiving_role(Context& context, Edges& edges);
// These two roles are the ends of a broadcast.
std::unique_ptr<Role> make_origin_role(Context& context, Edges& edges);
std::unique_ptr<Role> make_node_role(Context& context, Edges& edges);
std::unique_ptr<Role> make_speed_test_role(Context& context, Edges& edges);
std::unique_ptr<Role> make_doctor_role(Context& context, Edges& edges);

}  // namespace rdcp::engine
