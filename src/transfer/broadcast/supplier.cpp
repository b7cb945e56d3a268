#include "rdcp/transfer/broadcast/supplier.hpp"

#include "rdcp/wire/chunk.hpp"

namespace rdcp::transfer {

void Supplier::lanes_ready(wire::Edge edge, const wire::LanePlan& plan) {
  Outlet& outlet = outlets_.at(edge);
  outlet.chunk_bytes = plan.chunk_bytes;
  // A lane holds two, and more are being read.
  outlet.most_packs = 4 * std::size_t{plan.lanes};
}

void Supplier::hear(wire::Edge edge, const wire::Ask& ask) {
  Outlet& outlet = outlets_.at(edge);
  std::uint64_t asked = outlet.waiting.size() + outlet.ready.size();
  for (const wire::Ask::Run& run : ask.runs) {
    asked += std::uint64_t{run.files} * std::max(run.pieces, 1U);
    if (asked > wire::Ask::kMostPieces) throw protocol_error("it ignores its windows");
    for (std::uint32_t file = 0; file < run.files; ++file) {
      for (std::uint32_t index = 0; index < run.pieces; ++index) {
        const wire::Piece piece{run.first.version + file, run.first.index + index};
        (stock_.has(piece) ? outlet.ready : outlet.waiting).insert(piece);
      }
    }
  }
}

void Supplier::offer(wire::Piece first, std::uint64_t pieces) {
  for (auto& [edge, outlet] : outlets_) {
    for (auto piece = outlet.waiting.lower_bound(first); piece != outlet.waiting.end() &&
                                                         piece->version == first.version &&
                                                         piece->index - first.index < pieces;) {
      const auto current = piece++;
      if (stock_.has(*current)) outlet.ready.insert(outlet.waiting.extract(current));
    }
  }
}

void Supplier::pack_gone(wire::Edge edge) {
  if (const auto outlet = outlets_.find(edge); outlet != outlets_.end()) --outlet->second.packs;
}

// The lowest first, so that the catalogue runs ahead and files are finished in order. A chunk has
// either the catalogue or files.
std::vector<Lot> Supplier::take_lots(Outlet& outlet) {
  std::vector<Lot> lots;
  std::uint64_t bytes = 0;
  for (; !outlet.ready.empty() && lots.size() < wire::kMaxExtents;
       outlet.ready.erase(outlet.ready.begin())) {
    const wire::Piece piece = *outlet.ready.begin();
    if (stock_.why_spoiled(piece.version) != nullptr) continue;
    if (!lots.empty() && lots.front().piece.version == wire::kCatalogue) break;
    Lot lot = stock_.lot_of(piece);
    if (bytes + lot.range.length > outlet.chunk_bytes) break;
    if (!lot.sum && actions_.seek_sum(piece)) {
      outlet.waiting.insert(piece);
      continue;
    }
    bytes += lot.range.length;
    lots.push_back(std::move(lot));
  }
  return lots;
}

void Supplier::advance() {
  for (auto& [edge, outlet] : outlets_) {
    while (outlet.packs < outlet.most_packs && !outlet.ready.empty()) {
      std::vector<Lot> lots = take_lots(outlet);
      if (lots.empty()) continue;
      ++outlet.packs;
      actions_.pack(edge, std::move(lots));
    }
  }
}

}  // namespace rdcp::transfer
