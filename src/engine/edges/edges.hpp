#pragma once

#include "lane_set.hpp"

namespace rdcp::engine {

// All the edges of one end. It belongs to the control thread.
//
// An end with one peer has only its *sole* edge, and fails if that does. In a broadcast the
// Coordinator attaches and detaches edges, and is told of one that fails while the end goes on.
class Edges : NonCopyable {
 public:
  explicit Edges(Context& context) : context_(context) {}

  // Call this once, before anything but need_lanes().
  void serve(Role& role);
  // Ends every lane. What waits to be sent stays until clear(), as the file pool may add to it.
  void stop();
  void clear() { edges_.clear(); }

  // The receiving end of the sole edge calls this once it has data to move.
  void need_lanes(bool small_job);
  LaneSet& sole() { return *edges_.at(kSole); }
  // Returns null for an edge that has been detached.
  LaneSet* find(wire::Edge edge);

  // Returns false, and leaves the frame alone, if it is a message for the role.
  bool receive(wire::Frame& frame);
  void pump();
  void watch(PollSet& set) const;
  void beat();
  void add_counts(wire::Heartbeat& heartbeat) const;
  // Returns a file that a sending lane waits to read, or a receiving one to write; or 0.
  wire::Number awaited_file(bool sending) const;
  // These two are about the sole edge, if there is one. LaneSet describes them.
  bool settled() const { return !has_sole() || edges_.at(kSole)->settled(); }
  std::optional<wire::Transport> transport() const;

 private:
  static constexpr wire::Edge kSole = 0;

  bool has_sole() const { return context_.job.nodes == 0; }
  void add(const wire::Attach& attach);
  void attach(const wire::Attach& attach);
  void detach(wire::Edge edge);
  void hear(wire::OnEdge message);
  void guard(wire::Edge edge, const std::function<void(LaneSet&)>& step);

  Context& context_;
  Role* role_ = nullptr;
  std::map<wire::Edge, std::unique_ptr<LaneSet>> edges_;
};

// Returns the exception in flight as a message to the Coordinator. Call it inside a catch block.
wire::Failure current_failure();

}  // namespace rdcp::engine
