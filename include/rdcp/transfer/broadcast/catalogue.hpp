#pragma once

#include "rdcp/base/spill.hpp"
#include "rdcp/wire/broadcast.hpp"

namespace rdcp::transfer {

// The origin's listing: its Entries messages end to end, each after its length, and cut into pieces
// that travel down the trees as data does. Every end keeps it whole, for a child that comes late.
class Catalogue : NonCopyable {
 public:
  struct Block {
    std::pmr::string bytes;  // empty until it has come
    wire::Sha256 sum{};
  };

  // Goes through the messages in order, as far as they have come.
  class Reader {
   public:
    std::optional<wire::Frame> next(const Catalogue& catalogue);

   private:
    std::uint64_t next_block_ = 0;
    Bytes held_;
    std::size_t taken_ = 0;
  };

  explicit Catalogue(std::pmr::memory_resource* tables) : blocks_(tables) {}

  // At the origin. What is written is part of it once it is sealed.
  void write(const wire::Frame& entries);
  void seal(bool short_block_too);
  // At a node, in any order.
  void add(std::uint64_t index, ByteView bytes, const wire::Sha256& sum);

  // Null if it has not come.
  const Block* find(std::uint64_t index) const;

 private:
  std::pmr::deque<Block> blocks_;
  Bytes unsealed_;
};

// The digest that a piece travels with.
wire::Sha256 sum_of_piece(ByteView data);

}  // namespace rdcp::transfer
