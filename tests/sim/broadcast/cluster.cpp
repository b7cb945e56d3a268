#include "cluster.hpp"

#include "rdcp/transfer/rules.hpp"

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
void Host::pack(wire::Edge edge, std::vector<transfer::LocatedPiece> batch) {
  if (!cluster_.edges.contains(edge)) return;
  NodeHost& child = *cluster_.nodes.at(cluster_.edges.at(edge).child);
  std::vector<std::pair<transfer::LocatedPiece, bool>> load;
  std::uint64_t bytes = 0;
  for (const transfer::LocatedPiece& located : batch) {
    const bool catalogue = located.piece.version == wire::kCatalogue;
    if (catalogue || disk.contains(located.piece)) {
      load.emplace_back(located, catalogue || disk.at(located.piece));
      bytes += located.range.length;
    } else {
      child.later(Cluster::kLatency,
                  [&child, piece = located.piece] { child.fetcher.ask_origin(piece); });
    }
  }
  bytes_sent += bytes;
  sending_until_ = std::max(sending_until_, cluster_.now) + bytes * slowness;
  Ticks& receiving_until = static_cast<Host&>(child).receiving_until_;
  receiving_until = std::max(receiving_until, cluster_.now) + bytes * child.slowness;
  const Ticks delay = std::max(sending_until_, receiving_until) + Cluster::kLatency - cluster_.now;
  child.later(delay, [this, &child, edge, load] {
    if (stopped || !cluster_.edges.contains(edge)) return;
    child.arrive(load);
    later(0, [this, edge] { supplier.pack_gone(edge); });
  });
}

Cluster::Cluster(std::uint64_t seed, std::size_t count, std::vector<std::uint64_t> file_sizes)
    : sizes(std::move(file_sizes)),
      spec_{.destination = {.hosts = std::vector<std::string>(count, "node")}},
      random_(seed) {
  const transfer::PlacePtr top = transfer::make_place(nullptr, ".");
  for (wire::Number file = 1; file <= sizes.size();) {
    wire::Entries page;
    const wire::Number first = file;
    for (std::uint64_t left = 1 + below(8); left > 0 && file <= sizes.size(); --left, ++file) {
      page.entries.push_back({std::to_string(100'000 + file), wire::Kind::file, sizes[file - 1]});
    }
    page.last = page.whole = file > sizes.size();
    origin.piece_index.list(page);
    origin.piece_index.catalogue().write(wire::encode(page));
    origin.piece_index.catalogue().seal(true);
    for (wire::Number number = first; number < file; ++number) {
      origin.piece_index.place({number, 0, top}, true);
      for (std::uint64_t index = 0; index < transfer::pieces_in(sizes[number - 1]); ++index) {
        origin.disk[{number, index}] = true;
      }
    }
  }
  for (HostNumber number = 0; number < count; ++number) {
    NodeHost& node = *nodes.emplace_back(std::make_unique<NodeHost>(*this, 2 + below(6)));
    node.later(below(50 * kLatency), [this, &node, number] {
      node.node.begin(wire::encode(wire::Begin{wire::Begin::Shape::many}));
      topology_->joined(number, time());
      joined_.insert(number);
    });
    topology_->launched(number, time());
  }
  topology_->joined(static_cast<HostNumber>(count), time());
  at(0, [this] { beat(); });
}

void Cluster::run() {
  while (!events_.empty()) {
    const auto event = events_.extract(events_.begin());
    now = event.key();
    event.mapped()();
    topology_->advance(time());
  }
}

// The beats go on until nothing else has been due for longer than any timeout of the Topology's.
void Cluster::beat() {
  constexpr int kMostIdleBeats = 60;
  std::map<HostNumber, std::vector<wire::EdgeCounts>> counts;
  for (const auto& [number, edge] : edges) {
    counts[edge.parent].push_back(
        {.edge = number, .backlogged = host(edge.parent).supplier.backlogged(number)});
  }
  for (HostNumber number = 0; number <= nodes.size(); ++number) {
    const bool is_origin = number == nodes.size();
    if (host(number).stopped || !(is_origin || joined_.contains(number))) continue;
    wire::Heartbeat heartbeat = host(number).heartbeat();
    heartbeat.edges = counts[number];
    topology_->hear({number, is_origin}, heartbeat);
  }
  topology_->tick(time(), false);
  idle_beats_ = events_.empty() ? idle_beats_ + 1 : 0;
  if (idle_beats_ < kMostIdleBeats) at(now + wire::kHeartbeatPeriod / kTick, [this] { beat(); });
}

std::uint64_t Cluster::total_bytes() const {
  return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0});
}

void Cluster::kill(HostNumber node, bool noticed) {
  nodes.at(node)->stopped = true;
  if (noticed) at(now + below(kMiB), [this, node] { topology_->retired(node); });
}

void Cluster::break_an_edge() {
  const auto found = edges.find(static_cast<wire::Edge>(below(last_edge_ + 1)));
  if (found == edges.end()) return;
  const HostNumber child = found->second.child;
  if (!topology_->survives_loss_of(found->first)) kill(child, true);
}

void Cluster::change(wire::Number file, std::uint64_t size) {
  std::uint32_t attempt = 0;
  while (origin.piece_index.why_spoiled(wire::version_of(file, attempt)) != nullptr) ++attempt;
  const wire::ReadResult result{file, attempt, wire::ReadResult::State::changed, size};
  if (result.attempt + 1 == transfer::kMaxAttempts) return;
  origin.piece_index.spoil(result);
  for (std::uint64_t index = 0; index < transfer::pieces_in(size); ++index) {
    origin.disk[{wire::version_of(file, attempt + 1), index}] = true;
  }
  for (const auto& node : nodes) {
    node->later(below(100 * kLatency), [host = node.get(), result] { host->node.spoil(result); });
  }
}

void Cluster::connect(wire::Edge edge, session::EndId from, session::EndId to, std::uint32_t tree) {
  edges[last_edge_ = edge] = {from.group, to.group, tree};
  Host& parent = host(from.group);
  NodeHost& child = *nodes.at(to.group);
  parent.later(kLatency, [&parent, edge] {
    parent.supplier.attach(edge);
    parent.supplier.lanes_ready(edge, {.lanes = 1, .chunk_bytes = 2 * wire::kPieceBytes});
  });
  child.later(kLatency, [&child, edge, tree] { child.fetcher.attach(tree, edge); });
}

void Cluster::disconnect(wire::Edge edge) {
  Host& parent = host(edges.extract(edge).mapped().parent);
  parent.later(kLatency, [&parent, edge] { parent.supplier.detach(edge); });
}

}  // namespace rdcp::sim
