#include "rdcp/transfer/broadcast/stock.hpp"

namespace rdcp::transfer {

void Stock::list(const wire::Entries& page) {
  // So that empty files, too, are shared between the trees.
  constexpr std::uint64_t kLeastBytes = kKiB;
  for (const wire::Entry& entry : page.entries) {
    const wire::Number number = next_number_++;
    if (entry.kind != wire::Kind::file) continue;
    files_.push_back({number, entry.size, next_position_, std::pmr::string(files_.get_allocator()),
                      std::pmr::vector<Held>(files_.get_allocator())});
    next_position_ += std::max(entry.size, kLeastBytes);
  }
}

void Stock::place(const SourceFile& file, bool whole) {
  File& known = changing({file.number});
  known.directory = file.directory;
  known.name = file.name;
  known.stamp = file.stamp;
  known.whole = whole;
}

const Stock::File* Stock::find(wire::Number number) const {
  const auto found = std::partition_point(files_.begin(), files_.end(),
                                          [&](const File& file) { return file.number < number; });
  return found != files_.end() && found->number == number ? &*found : nullptr;
}

const Stock::File& Stock::file_of(wire::Piece piece) const {
  const File* file = find(piece.file);
  if (file == nullptr || piece.index >= pieces_in(file->size)) {
    throw protocol_error("it speaks of a piece that was not listed");
  }
  return *file;
}

Stock::Held& Stock::held_of(wire::Piece piece) {
  File& file = changing(piece);
  file.pieces.resize(pieces_in(file.size));
  return file.pieces[piece.index];
}

bool Stock::has(wire::Piece piece) const {
  if (piece.file == wire::kCatalogue) return catalogue_.find(piece.index) != nullptr;
  const File* file = find(piece.file);
  return file != nullptr &&
         (file->whole || (piece.index < file->pieces.size() && file->pieces[piece.index].stored));
}

// A small file is stored only when it is whole. If it came by both trees, two nodes could each wait
// for the other's half before they passed on their own.
std::uint32_t Stock::tree_of(wire::Piece piece) const {
  if (piece.file == wire::kCatalogue) return piece.index % wire::kTrees;
  const File& file = file_of(piece);
  const std::uint64_t stripe =
      file.position / wire::kStripeBytes + piece.index * wire::kPieceBytes / wire::kStripeBytes;
  return stripe % wire::kTrees;
}

Lot Stock::lot_of(wire::Piece piece) const {
  if (const auto* block = piece.file == wire::kCatalogue ? catalogue_.find(piece.index) : nullptr) {
    const ByteView bytes = as_bytes(block->bytes);
    return {piece,
            {piece.index * wire::kPieceBytes, bytes.size()},
            block->sum,
            {},
            Bytes(bytes.begin(), bytes.end())};
  }
  const File& file = file_of(piece);
  if (!file.directory) throw protocol_error("it wants a file that is not to be copied");
  return {piece,
          range_of_piece(piece.index, file.size),
          file.pieces.empty() ? std::nullopt : file.pieces[piece.index].sum,
          {file.number, 0, file.directory, std::string(file.name), file.size, file.stamp}};
}

}  // namespace rdcp::transfer
