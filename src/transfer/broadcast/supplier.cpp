#include "rdcp/transfer/broadcast/supplier.hpp"

#include "rdcp/wire/chunk.hpp"

namespace rdcp::transfer {

void Supplier::lanes_ready(wire::Edge edge, const wire::LanePlan& plan) {
  ChildQueue& queue = queues_.at(edge);
  queue.chunk_bytes = plan.chunk_bytes;
  // A lane holds two, and more are being read.
  queue.most_packs = 4 * std::size_t{plan.lanes};
}

void Supplier::hear(wire::Edge edge, const wire::Ask& ask) {
  ChildQueue& queue = queues_.at(edge);
  std::uint64_t asked = queue.waiting.size() + queue.ready.size();
  for (const wire::Ask::Run& run : ask.runs) {
    asked += std::uint64_t{run.files} * std::max(run.pieces, 1U);
    if (asked > wire::Ask::kMostPieces) throw protocol_error("it ignores its windows");
    for (std::uint32_t file = 0; file < run.files; ++file) {
      for (std::uint32_t index = 0; index < run.pieces; ++index) {
        const wire::Piece piece{run.first.version + file, run.first.index + index};
        (piece_index_.has(piece) ? queue.ready : queue.waiting).insert(piece);
      }
    }
  }
}

void Supplier::offer(wire::Piece first, std::uint64_t pieces) {
  for (auto& [edge, queue] : queues_) {
    for (auto piece = queue.waiting.lower_bound(first); piece != queue.waiting.end() &&
                                                        piece->version == first.version &&
                                                        piece->index - first.index < pieces;) {
      const auto current = piece++;
      if (piece_index_.has(*current)) queue.ready.insert(queue.waiting.extract(current));
    }
  }
}

void Supplier::pack_gone(wire::Edge edge) {
  if (const auto queue = queues_.find(edge); queue != queues_.end()) --queue->second.packs;
}

// The lowest first, so that the catalogue runs ahead and files are finished in order. A chunk has
// part of the catalogue, or pieces of small files, or consecutive pieces of one large file.
std::vector<LocatedPiece> Supplier::take_batch(ChildQueue& queue) {
  std::vector<LocatedPiece> batch;
  std::uint64_t bytes = 0;
  for (; !queue.ready.empty() && batch.size() < wire::kMaxExtents;
       queue.ready.erase(queue.ready.begin())) {
    const wire::Piece piece = *queue.ready.begin();
    if (piece_index_.why_spoiled(piece.version) != nullptr) continue;
    if (!batch.empty() && batch.front().piece.version == wire::kCatalogue) break;
    LocatedPiece located = piece_index_.locate(piece);
    if (bytes + located.range.length > queue.chunk_bytes) break;
    if (!batch.empty() && (located.of_large_file() || batch.back().of_large_file()) &&
        piece != batch.back().piece.next()) {
      break;
    }
    if (!located.sum && actions_.seek_sum(piece)) {
      queue.waiting.insert(piece);
      continue;
    }
    bytes += located.range.length;
    batch.push_back(std::move(located));
  }
  return batch;
}

void Supplier::advance() {
  for (auto& [edge, queue] : queues_) {
    while (queue.packs < queue.most_packs && !queue.ready.empty()) {
      std::vector<LocatedPiece> batch = take_batch(queue);
      if (batch.empty()) continue;
      ++queue.packs;
      actions_.pack(edge, std::move(batch));
    }
  }
}

}  // namespace rdcp::transfer
