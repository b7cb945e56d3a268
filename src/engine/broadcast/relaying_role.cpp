#include "relaying_role.hpp"

#include <cstring>

namespace rdcp::engine {

void RelayingRole::receive(const wire::Frame& frame) {
  wire::decode<wire::Finished>(frame);
  released_ = true;
}

void RelayingRole::add_counts(wire::Heartbeat& heartbeat) {
  for (wire::EdgeCounts& child : heartbeat.edges)
    child.backlogged = supplier_.backlogged(child.edge);
}

void RelayingRole::lanes_planned(wire::Edge edge, const wire::LanePlan& plan) {
  if (edges_.find(edge)->edge().sends) supplier_.lanes_ready(edge, plan);
}

void RelayingRole::attached(const wire::Attach& attach) {
  if (!attach.sends) throw protocol_error("the origin has no parent");
  supplier_.attach(attach.edge);
}

void RelayingRole::receive_on(const wire::Attach& edge, const wire::Frame& frame) {
  supplier_.hear(edge.edge, wire::decode<wire::Ask>(frame));
}

void RelayingRole::pack(wire::Edge edge, std::vector<transfer::LocatedPiece> batch) {
  context_.in_pool(
      [this, batch = std::move(batch)] { return load(batch); },
      [this, edge](Load read) {
        LaneSet* child = edges_.find(edge);
        loaded(child, read);
        if (child == nullptr || read.pack.extents.empty()) {
          return supplier_.pack_gone(edge);
        }
        child->source().add({new fs::Reader::Pack(std::move(read.pack)), [this, edge](auto* gone) {
                               delete gone;
                               context_.post([this, edge] { supplier_.pack_gone(edge); });
                             }});
      });
}

RelayingRole::Load RelayingRole::load(const std::vector<transfer::LocatedPiece>& batch) {
  Load load;
  std::uint64_t bytes = 0;
  for (const transfer::LocatedPiece& located : batch) bytes += located.range.length;
  load.pack.payload.reserve(bytes);
  for (auto first = batch.begin(); first != batch.end();) {
    auto end = std::adjacent_find(first, batch.end(), [](const auto& a, const auto& b) {
      return a.piece.version == wire::kCatalogue ||
             b.piece != wire::Piece{a.piece.version, a.piece.index + 1};
    });
    if (end != batch.end()) ++end;
    load_run({first, end}, load);
    first = end;
  }
  return load;
}

// Pieces of one file that follow each other take one read. Those that are all zeros take no room.
void RelayingRole::load_run(std::span<const transfer::LocatedPiece> batch, Load& load) {
  const transfer::LocatedPiece& first = batch.front();
  Bytes& payload = load.pack.payload;
  const std::size_t start = payload.size();
  payload.resize(start + batch.back().range.end() - first.range.offset);
  const ByteSpan room = ByteSpan(payload).subspan(start);
  const auto is_zeros = [](const transfer::LocatedPiece& located) {
    return located.sum == wire::kAllZeros;
  };
  bool was_read = true;
  if (first.piece.version == wire::kCatalogue) {
    std::ranges::copy(first.block, room.begin());
  } else if (!std::ranges::all_of(batch, is_zeros)) {
    context_.pool.working_on(first.file.directory, first.file.name);
    was_read = read(first.file, first.range.offset, room, load);
  }

  std::size_t used = 0;
  for (const transfer::LocatedPiece& located : batch) {
    if (!was_read) {
      load.unread.push_back(located.piece);
      continue;
    }
    ByteView data = room.subspan(located.range.offset - first.range.offset, located.range.length);
    const wire::Sha256 sum = located.sum ? *located.sum : transfer::sum_of_piece(data);
    if (sum == wire::kAllZeros) data = {};
    if (!data.empty() && data.data() != &room[used]) {
      std::memmove(&room[used], data.data(), data.size());
    }
    used += data.size();
    load.pack.extents.push_back(located.piece.extent({located.range.offset, data.size()}));
    load.pack.sums.push_back(sum);
  }
  payload.resize(start + used);
}

}  // namespace rdcp::engine
