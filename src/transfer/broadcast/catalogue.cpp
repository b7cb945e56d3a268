#include "rdcp/transfer/broadcast/catalogue.hpp"

#include <endian.h>

#include <cstring>

#include "rdcp/crypto/sha256.hpp"

namespace rdcp::transfer {

wire::Sha256 sum_of_piece(ByteView data) {
  // Each byte is the same as the next.
  if (data.empty() || (data[0] == 0 && std::equal(data.begin() + 1, data.end(), data.begin()))) {
    return wire::kAllZeros;
  }
  crypto::Sha256 hash;
  hash.add(data);
  return hash.finish();
}

void Catalogue::write(const wire::Frame& entries) {
  for (unsigned shift = 0; shift < 32; shift += 8) {
    unsealed_.push_back(static_cast<std::uint8_t>(entries.body.size() >> shift));
  }
  unsealed_.insert(unsealed_.end(), entries.body.begin(), entries.body.end());
}

void Catalogue::seal(bool short_block_too) {
  ByteView rest = unsealed_;
  while (rest.size() >= (short_block_too ? 1 : wire::kPieceBytes)) {
    const ByteView bytes = rest.first(std::min(rest.size(), wire::kPieceBytes));
    // Zeros are sent too, as a block's length cannot be told otherwise.
    crypto::Sha256 hash;
    hash.add(bytes);
    add(blocks_.size(), bytes, hash.finish());
    rest = rest.subspan(bytes.size());
  }
  unsealed_.erase(unsealed_.begin(), unsealed_.end() - std::ssize(rest));
}

void Catalogue::add(std::uint64_t index, ByteView bytes, const wire::Sha256& sum) {
  while (blocks_.size() <= index) blocks_.push_back({std::pmr::string(blocks_.get_allocator())});
  blocks_[index].bytes = as_text(bytes);
  blocks_[index].sum = sum;
}

const Catalogue::Block* Catalogue::find(std::uint64_t index) const {
  return index < blocks_.size() && !blocks_[index].bytes.empty() ? &blocks_[index] : nullptr;
}

std::optional<wire::Frame> Catalogue::Reader::next(const Catalogue& catalogue) {
  for (;; ++next_block_) {
    const ByteView rest = ByteView(held_).subspan(taken_);
    std::uint32_t length = 0;
    if (rest.size() >= sizeof length) std::memcpy(&length, rest.data(), sizeof length);
    length = le32toh(length);
    if (length > wire::kMaxFrameBytes) throw protocol_error("a message is longer than 4 MiB");
    if (rest.size() >= sizeof length + length) {
      taken_ += sizeof length + length;
      const ByteView body = rest.subspan(sizeof length, length);
      return wire::Frame{wire::Type::entries, Bytes(body.begin(), body.end())};
    }
    const Block* block = catalogue.find(next_block_);
    if (block == nullptr) return std::nullopt;
    held_.erase(held_.begin(), held_.end() - std::ssize(rest));
    taken_ = 0;
    const ByteView more = as_bytes(block->bytes);
    held_.insert(held_.end(), more.begin(), more.end());
  }
}

}  // namespace rdcp::transfer
