#include "dispatcher.hpp"

namespace rdcp::session {

void Dispatcher::join(Node node) {
  if (!trees_.parent(node, 0)) trees_.readmit(node);
  seats_.at(node).joined = true;
  stirred_ = true;
}

void Dispatcher::shun(Node node) {
  if (!trees_.relays(node)) return;
  trees_.shun(node);
  stirred_ = true;
}

void Dispatcher::remove(Node node) {
  trees_.remove(node);
  seats_.at(node).joined = false;
  stirred_ = true;
}

// It is not known which end is at fault. The child tries each of its ancestors in turn, so it
// either gets past a bad parent or is shown to be the bad one itself.
bool Dispatcher::broke(wire::Edge edge) {
  const Link link = links_.at(edge);
  cut(edge);
  stirred_ = true;
  return seats_.at(link.child).complete || trees_.parent(link.child, link.tree) != link.parent ||
         trees_.bypass(link.child, link.tree);
}

const Dispatcher::Link* Dispatcher::find(wire::Edge edge) const {
  const auto found = links_.find(edge);
  return found != links_.end() ? &found->second : nullptr;
}

void Dispatcher::cut(wire::Edge edge) {
  const Link link = links_.extract(edge).mapped();
  seats_.at(link.child).edges.at(link.tree).reset();
  actions_.detach(edge, link);
}

void Dispatcher::reseat(Node node, std::uint32_t tree) {
  Seat& seat = seats_[node];
  std::optional<wire::Edge>& edge = seat.edges.at(tree);
  const std::optional<Node> parent = trees_.parent(node, tree);
  if (edge && links_.at(*edge).parent != parent) cut(*edge);
  if (edge || !parent || !seat.joined || seat.complete) return;
  if (*parent != Trees::kOrigin && !seats_.at(*parent).joined) return;
  edge = next_edge_++;
  actions_.attach(*edge, links_[*edge] = {*parent, node, tree});
}

void Dispatcher::advance() {
  if (!std::exchange(stirred_, false)) return;
  for (Node node = 0; node < seats_.size(); ++node) {
    for (std::uint32_t tree = 0; tree < wire::kTrees; ++tree) reseat(node, tree);
  }
}

}  // namespace rdcp::session
