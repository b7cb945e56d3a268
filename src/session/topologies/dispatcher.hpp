#pragma once

#include <map>

#include "trees.hpp"

namespace rdcp::session {

struct TreeEdge {
  NodeId parent = 0;
  NodeId child = 0;
  std::uint32_t tree = 0;
};

// Keeps every node of a broadcast joined to a parent in each tree, as nodes come, fail and stall.
// It makes no system call, and belongs to one thread.
class Dispatcher : NonCopyable {
 public:
  // No action may call back before it returns.
  class Actions {
   public:
    virtual void attach(wire::Edge edge, const TreeEdge& ends) = 0;
    // Either end may have gone.
    virtual void detach(wire::Edge edge, const TreeEdge& ends) = 0;

   protected:
    ~Actions() = default;
  };

  Dispatcher(Actions& actions, std::size_t nodes)
      : actions_(actions), trees_(nodes), positions_(nodes) {}

  // The node has its job, and can be given edges. It may join again after it has been removed.
  void join(NodeId node);
  // It needs no new parent, and goes on relaying.
  void complete(NodeId node) { positions_.at(node).complete = true; }
  // A node that is late, stalled or slow is unfit. It is still fed, but no fit node waits for it.
  void set_fit(NodeId node, bool fit);
  void remove(NodeId node);
  // False if the child is left with no way to the origin, and must be removed.
  bool broke(wire::Edge edge);
  void advance();

  // Null for one that has been detached.
  const TreeEdge* find(wire::Edge edge) const;
  const Trees& trees() const { return trees_; }

 private:
  struct Position {
    std::array<std::optional<wire::Edge>, wire::kTrees> edges;
    bool joined = false;
    bool complete = false;
  };

  void cut(wire::Edge edge);
  void reattach(NodeId node, std::uint32_t tree);

  Actions& actions_;
  Trees trees_;
  std::vector<Position> positions_;
  std::map<wire::Edge, TreeEdge> edges_;
  wire::Edge next_edge_ = 0;
  bool stirred_ = false;
};

}  // namespace rdcp::session
