#pragma once

#include <set>

#include "rdcp/transfer/broadcast/catalogue.hpp"
#include "rdcp/transfer/source.hpp"

namespace rdcp::transfer {

// A piece, and all that another thread needs to read it.
struct Lot {
  wire::Piece piece;
  Range range;
  std::optional<wire::Sha256> sum;
  SourceFile file;
  Bytes block;  // of the catalogue
};

// What one end of a broadcast knows of the files: which of their pieces it can give, and the
// origin's digests of those. It grows with the tree, and so lives in memory that can spill.
class Stock : Pinned {
 public:
  explicit Stock(std::pmr::memory_resource* tables) : catalogue_(tables), files_(tables) {}

  Catalogue& catalogue() { return catalogue_; }
  // Each page of the catalogue, in order.
  void list(const wire::Entries& page);
  // Where its copy or its source is. If `whole`, all that there will be of it is there.
  void place(const SourceFile& file, bool whole);
  void store(wire::Piece piece) { held_of(piece).stored = true; }
  void note_sum(wire::Piece piece, const wire::Sha256& sum) { held_of(piece).sum = sum; }
  // False if that was known.
  bool spoil(wire::Number file) { return spoiled_.insert(file).second; }

  bool is_spoiled(wire::Number file) const { return spoiled_.contains(file); }
  bool has(wire::Piece piece) const;
  // The rest throw a protocol error for a piece that no listed file has.
  std::uint64_t size_of(wire::Number file) const { return file_of({file}).size; }
  std::uint32_t tree_of(wire::Piece piece) const;
  Lot lot_of(wire::Piece piece) const;

 private:
  struct Held {
    std::optional<wire::Sha256> sum;
    bool stored = false;
  };

  struct File {
    wire::Number number = 0;
    std::uint64_t size = 0;
    std::uint64_t position = 0;  // if all files were end to end
    std::pmr::string name;
    std::pmr::vector<Held> pieces;  // empty until something is known of one
    PlacePtr directory;
    Stamp stamp;
    bool whole = false;
  };

  const File* find(wire::Number number) const;
  const File& file_of(wire::Piece piece) const;
  File& changing(wire::Piece piece) { return const_cast<File&>(file_of(piece)); }
  Held& held_of(wire::Piece piece);

  Catalogue catalogue_;
  std::pmr::deque<File> files_;
  std::set<wire::Number> spoiled_;
  wire::Number next_number_ = wire::kTop + 1;
  std::uint64_t next_position_ = 0;
};

inline std::uint64_t pieces_in(std::uint64_t bytes) {
  return bytes == 0 ? 1 : (bytes - 1) / wire::kPieceBytes + 1;
}

inline Range range_of_piece(std::uint64_t index, std::uint64_t file_bytes) {
  const std::uint64_t offset = index * wire::kPieceBytes;
  return {offset, std::min(wire::kPieceBytes, file_bytes - offset)};
}

}  // namespace rdcp::transfer
