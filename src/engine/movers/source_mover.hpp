#pragma once

#include "../roles/source_walk.hpp"

namespace rdcp::engine {

// What the sending role of a mover does in place of a walk: it lists and examines what the
// Coordinator assigns. It belongs to the control thread.
class SourceMover : NonCopyable {
 public:
  SourceMover(Context& context, SourceWalk& walk, std::function<void(Error)> report);

  // Returns false if the frame is no assignment.
  bool receive(const wire::Frame& frame, transfer::Sender& sender);
  bool idle() const { return under_way_ == 0; }

 private:
  void list(wire::ListNames assignment, const transfer::Sender& sender);
  void copy(wire::CopyNames assignment, transfer::Sender& sender);

  Context& context_;
  fs::Walker& walker_;
  std::function<void(Error)> report_;
  std::map<std::uint64_t, transfer::CursorPtr>
      listings_;  // those that have more to come, by serial
  std::size_t under_way_ = 0;
};

}  // namespace rdcp::engine
