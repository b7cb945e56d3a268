#include "piece_sink.hpp"

#include <algorithm>

#include "rdcp/crypto/sha256.hpp"

namespace rdcp::engine {
namespace {

using transfer::Arrival;

std::vector<Arrival> split(std::span<const wire::Extent> extents,
                           std::span<const wire::Sha256> sums, ByteView data) {
  std::vector<Arrival> pieces;
  for (const wire::Extent& extent : extents) {
    if (pieces.size() == sums.size() || extent.range.length > data.size()) {
      throw protocol_error("a chunk's header is malformed");
    }
    pieces.push_back(
        {wire::Piece::of(extent), sums[pieces.size()], data.first(extent.range.length)});
    data = data.subspan(extent.range.length);
  }
  return pieces;
}

bool is_intact(const Arrival& arrival) {
  if (arrival.data.empty()) return arrival.sum == wire::kAllZeros;
  crypto::Sha256 hash;
  hash.add(arrival.data);
  return hash.finish() == arrival.sum;
}

Range range_in(const Target& target, wire::Piece piece) {
  const std::uint64_t size = target.file().entry.size;
  if (piece.index >= transfer::pieces_in(size))
    throw protocol_error("a piece has the wrong length");
  return transfer::range_of_piece(piece.index, size);
}

// Returns false if the piece is there already.
bool write_piece(const std::shared_ptr<Target>& target, const Arrival& arrival) {
  const Range range = range_in(*target, arrival.piece);
  if (!arrival.data.empty() && arrival.data.size() != range.length) {
    throw protocol_error("a piece has the wrong length");
  }
  if (!target->claim(range)) return false;
  arrival.data.empty() ? target->write_hole(range) : target->write(range.offset, arrival.data);
  thread_local fs::WriteBack write_back;
  write_back.wrote({target, &target->data()}, range);
  return true;
}

}  // namespace

bool PieceSink::claim(Target& target, const wire::ChunkHeader& header, ByteView data) {
  const Range range = header.extents.front().range;
  std::vector<wire::Extent> extents;
  for (const wire::Piece& piece : transfer::pieces_of(header.extents.front())) {
    extents.push_back(piece.extent(range_in(target, piece)));
  }
  if (extents.front().range.offset != range.offset || extents.back().range.end() != range.end()) {
    throw protocol_error("a piece has the wrong length");
  }
  const std::vector<Arrival> pieces = split(extents, header.sums, data);
  if (!std::ranges::all_of(pieces, is_intact) || !target.claim(range)) {
    // Some of the pieces may still be right, and needed.
    store({extents, std::make_shared<const Bytes>(data.begin(), data.end()), header.sums}, false);
    return false;
  }
  context_.post([this, pieces] {
    for (const Arrival& arrival : pieces) events_.checked(arrival.piece, arrival.sum);
  });
  return true;
}

void PieceSink::written(const wire::Extent& extent) {
  context_.post([this, extent] { events_.written(extent); });
}

void PieceSink::damaged(const wire::ChunkHeader& header) {
  context_.post([this, extents = header.extents] { events_.damaged(extents); });
}

void PieceSink::store(const transfer::Pack& pack, bool fetched) {
  std::vector<Arrival> intact;
  std::vector<std::pair<std::shared_ptr<Target>, wire::Piece>> unsettled;
  for (Arrival& arrival : split(pack.extents, pack.sums, *pack.payload)) {
    if (!is_intact(arrival)) {
      context_.post([this, fetched, piece = arrival.piece] { events_.refused(piece, fetched); });
      continue;
    }
    const std::shared_ptr<Target> target = target_of(arrival.piece.extent({}));
    if (target && fetched)
      context_.pool.working_on(target->file().directory, target->file().entry.name);
    arrival.written = target && write_piece(target, arrival);
    intact.push_back(arrival);
    if (arrival.written) unsettled.emplace_back(target, arrival.piece);
  }
  // The node must hear of a file's last piece before its Receiver hears that the file is full.
  context_.post([this, intact, payload = pack.payload] { events_.arrived(intact); });
  for (const auto& [target, piece] : unsettled) target->settle(range_in(*target, piece));
}

}  // namespace rdcp::engine
