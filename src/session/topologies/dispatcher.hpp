#pragma once

#include <map>

#include "trees.hpp"

namespace rdcp::session {

// Keeps every node of a broadcast joined to a parent in each tree, as nodes come, fail and stall.
// It makes no system call, and belongs to one thread.
class Dispatcher : Pinned {
 public:
  using Node = Trees::Node;

  struct Link {
    Node parent = 0;
    Node child = 0;
    std::uint32_t tree = 0;
  };

  // No action may call back before it returns.
  class Actions {
   public:
    virtual void attach(wire::Edge edge, const Link& link) = 0;
    // Either end may have gone.
    virtual void detach(wire::Edge edge, const Link& link) = 0;

   protected:
    ~Actions() = default;
  };

  Dispatcher(Actions& actions, std::size_t nodes)
      : actions_(actions), trees_(nodes), seats_(nodes) {}

  // The node has its job, and can be given edges. It may join again after it has been removed.
  void join(Node node);
  // It needs no new parent, and goes on relaying.
  void complete(Node node) { seats_.at(node).complete = true; }
  // It is late or has stalled. It is still fed, but no other node waits for it.
  void shun(Node node);
  void remove(Node node);
  // False if the child is left with no way to the origin, and must be removed.
  bool broke(wire::Edge edge);
  void advance();

  // Null for one that has been detached.
  const Link* find(wire::Edge edge) const;
  const Trees& trees() const { return trees_; }

 private:
  struct Seat {
    std::array<std::optional<wire::Edge>, wire::kTrees> edges;
    bool joined = false;
    bool complete = false;
  };

  void cut(wire::Edge edge);
  void reseat(Node node, std::uint32_t tree);

  Actions& actions_;
  Trees trees_;
  std::vector<Seat> seats_;
  std::map<wire::Edge, Link> links_;
  wire::Edge next_edge_ = 0;
  bool stirred_ = false;
};

}  // namespace rdcp::session
