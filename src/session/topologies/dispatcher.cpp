#include "dispatcher.hpp"

namespace rdcp::session {

void Dispatcher::join(NodeId node) {
  if (!trees_.parent(node, 0)) trees_.readmit(node);
  positions_.at(node).joined = true;
  stirred_ = true;
}

void Dispatcher::set_fit(NodeId node, bool fit) {
  if (trees_.relays(node) == fit) return;
  fit ? trees_.trust(node) : trees_.shun(node);
  stirred_ = true;
}

void Dispatcher::remove(NodeId node) {
  trees_.remove(node);
  positions_.at(node).joined = false;
  stirred_ = true;
}

// It is not known which end is at fault. The child tries each of its ancestors in turn, so it
// either gets past a bad parent or is shown to be the bad one itself.
bool Dispatcher::broke(wire::Edge edge) {
  const TreeEdge ends = edges_.at(edge);
  cut(edge);
  stirred_ = true;
  return positions_.at(ends.child).complete ||
         trees_.parent(ends.child, ends.tree) != ends.parent ||
         trees_.bypass(ends.child, ends.tree);
}

const TreeEdge* Dispatcher::find(wire::Edge edge) const {
  const auto found = edges_.find(edge);
  return found != edges_.end() ? &found->second : nullptr;
}

void Dispatcher::cut(wire::Edge edge) {
  const TreeEdge ends = edges_.extract(edge).mapped();
  positions_.at(ends.child).edges.at(ends.tree).reset();
  actions_.detach(edge, ends);
}

void Dispatcher::reattach(NodeId node, std::uint32_t tree) {
  Position& position = positions_[node];
  std::optional<wire::Edge>& edge = position.edges.at(tree);
  const std::optional<NodeId> parent = trees_.parent(node, tree);
  if (edge && edges_.at(*edge).parent != parent) cut(*edge);
  if (edge || !parent || !position.joined || position.complete) return;
  if (*parent != Trees::kOrigin && !positions_.at(*parent).joined) return;
  edge = next_edge_++;
  actions_.attach(*edge, edges_[*edge] = {*parent, node, tree});
}

void Dispatcher::advance() {
  if (!std::exchange(stirred_, false)) return;
  for (NodeId node = 0; node < positions_.size(); ++node) {
    for (std::uint32_t tree = 0; tree < wire::kTrees; ++tree) reattach(node, tree);
  }
}

}  // namespace rdcp::session
