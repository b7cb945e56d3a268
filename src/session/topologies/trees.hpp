#pragma once

#include <array>
#include <optional>
#include <vector>

#include "rdcp/wire/broadcast.hpp"

namespace rdcp::session {

// Who relays to whom in a broadcast. There are two binary trees over the nodes, and one is the
// other's mirror image, so a node has children in at most one. Each tree carries half of the data,
// so two children cost a node's link no more than receiving does.
class Trees {
 public:
  using Node = std::uint32_t;
  static constexpr Node kOrigin = UINT32_MAX;

  explicit Trees(std::size_t nodes);

  // Empty for a node that has been removed.
  std::optional<Node> parent(Node node, std::uint32_t tree) const {
    return seats_.at(node).parents.at(tree);
  }
  bool relays(Node node) const { return seats_.at(node).relays; }
  // In both trees.
  std::size_t children(Node node) const {
    return node == kOrigin ? origins_children_ : seats_.at(node).children;
  }

  // Finds other parents for its children, and gives it none again.
  void shun(Node node);
  void remove(Node node);
  // Gives a node that was removed new parents. It stays a leaf, as it has failed once.
  void readmit(Node node);
  // Gives it its parent's parent. False if there is none.
  bool bypass(Node node, std::uint32_t tree);

 private:
  struct Seat {
    std::array<std::optional<Node>, wire::kTrees> parents;
    std::size_t children = 0;
    bool relays = true;
  };

  // The top of a node's branch, which is the origin unless that is cut off, and how far up it is.
  std::pair<Node, std::size_t> climb(Node node, std::uint32_t tree) const;
  void set_parent(Node node, std::uint32_t tree, std::optional<Node> parent);
  void adopt(Node orphan, std::uint32_t tree);

  std::vector<Seat> seats_;
  std::size_t origins_children_ = 0;
};

}  // namespace rdcp::session
