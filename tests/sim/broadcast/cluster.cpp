#include "cluster.hpp"

#include <numeric>

namespace rdcp::sim {

void Host::later(Ticks delay, std::function<void()> event) {
  cluster_.at(cluster_.now + delay, [this, event = std::move(event)] {
    if (stopped) return;
    event();
    advance();
  });
}

// A chunk takes its turn on the parent's link, and on the child's.
void Host::pack(wire::Edge edge, std::vector<transfer::Lot> lots) {
  const session::Dispatcher::Link* link = cluster_.dispatcher.find(edge);
  if (link == nullptr) return;
  NodeHost& child = *cluster_.nodes.at(link->child);
  std::vector<std::pair<transfer::Lot, bool>> load;
  std::uint64_t bytes = 0;
  for (const transfer::Lot& lot : lots) {
    const bool catalogue = lot.piece.file == wire::kCatalogue;
    if (catalogue || disk.contains(lot.piece)) {
      load.emplace_back(lot, catalogue || disk.at(lot.piece));
      bytes += lot.range.length;
    } else {
      child.later(Cluster::kLatency,
                  [&child, piece = lot.piece] { child.fetcher.ask_origin(piece); });
    }
  }
  bytes_sent += bytes;
  sending_until_ = std::max(sending_until_, cluster_.now) + bytes * slowness;
  Ticks& receiving_until = static_cast<Host&>(child).receiving_until_;
  receiving_until = std::max(receiving_until, cluster_.now) + bytes * child.slowness;
  const Ticks delay = std::max(sending_until_, receiving_until) + Cluster::kLatency - cluster_.now;
  child.later(delay, [this, &child, edge, load] {
    if (stopped || cluster_.dispatcher.find(edge) == nullptr) return;
    child.arrive(load);
    later(0, [this, edge] { supplier.pack_gone(edge); });
  });
}

Cluster::Cluster(std::uint64_t seed, std::size_t count, std::vector<std::uint64_t> file_sizes)
    : sizes(std::move(file_sizes)), dispatcher(*this, count), random_(seed) {
  const transfer::PlacePtr top = transfer::make_place(nullptr, ".");
  for (wire::Number file = 1; file <= sizes.size();) {
    wire::Entries page;
    const wire::Number first = file;
    for (std::uint64_t left = 1 + below(8); left > 0 && file <= sizes.size(); --left, ++file) {
      page.entries.push_back({std::to_string(100'000 + file), wire::Kind::file, sizes[file - 1]});
    }
    page.last = page.whole = file > sizes.size();
    origin.stock.list(page);
    origin.stock.catalogue().write(wire::encode(page));
    origin.stock.catalogue().seal(true);
    for (wire::Number number = first; number < file; ++number) {
      origin.stock.place({number, 0, top}, true);
      for (std::uint64_t index = 0; index < transfer::pieces_in(sizes[number - 1]); ++index) {
        origin.disk[{number, index}] = true;
      }
    }
  }
  for (HostNumber number = 0; number < count; ++number) {
    NodeHost& node = *nodes.emplace_back(std::make_unique<NodeHost>(*this, 2 + below(6)));
    node.later(below(50 * kLatency), [this, &node, number] {
      node.node.begin(wire::encode(wire::Begin{wire::Begin::Shape::many}));
      dispatcher.join(number);
    });
  }
}

void Cluster::run() {
  while (!events_.empty()) {
    const auto event = events_.extract(events_.begin());
    now = event.key();
    event.mapped()();
    dispatcher.advance();
  }
}

std::uint64_t Cluster::total_bytes() const {
  return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0});
}

void Cluster::kill(HostNumber node, bool noticed) {
  nodes.at(node)->stopped = true;
  at(now + below(kMiB), [=, this] { noticed ? dispatcher.remove(node) : dispatcher.shun(node); });
}

void Cluster::break_an_edge() {
  const auto edge = static_cast<wire::Edge>(below(edges_ + 1));
  const session::Dispatcher::Link* link = dispatcher.find(edge);
  if (link == nullptr) return;
  const HostNumber child = link->child;
  if (!dispatcher.broke(edge)) kill(child, true);
}

void Cluster::attach(wire::Edge edge, const session::Dispatcher::Link& link) {
  edges_ = edge;
  Host& parent = host(link.parent);
  NodeHost& child = *nodes.at(link.child);
  parent.later(kLatency, [&parent, edge] {
    parent.supplier.attach(edge);
    parent.supplier.lanes_ready(edge, {.lanes = 1, .chunk_bytes = 2 * wire::kPieceBytes});
  });
  child.later(kLatency, [&child, edge, link] { child.fetcher.attach(link.tree, edge); });
}

void Cluster::detach(wire::Edge edge, const session::Dispatcher::Link& link) {
  Host& parent = host(link.parent);
  parent.later(kLatency, [&parent, edge] { parent.supplier.detach(edge); });
}

}  // namespace rdcp::sim
