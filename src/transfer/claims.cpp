#include "rdcp/transfer/claims.hpp"

#include <algorithm>

#include "rdcp/base/error.hpp"

namespace rdcp::transfer {
namespace {

// The lanes take a file's ranges in order, so there are about as many gaps as chunks in flight.
constexpr std::size_t kMaxPieces = 65536;

}  // namespace

std::vector<Range>::iterator Claims::first_ending_after(std::uint64_t offset) {
  return std::ranges::partition_point(claimed_,
                                      [&](const Range& piece) { return piece.end() <= offset; });
}

bool Claims::claim(Range range) {
  if (range.length == 0 || !range.fits_in(size_)) {
    throw protocol_error("an extent lies outside its file");
  }
  if (claimed_.size() >= kMaxPieces) throw protocol_error("a file comes in too many pieces");
  auto next = first_ending_after(range.offset);
  if (next != claimed_.end() && next->offset < range.end()) return false;

  if (next != claimed_.end() && next->offset == range.end()) {
    range.length += next->length;
    next = claimed_.erase(next);
  }
  if (next != claimed_.begin() && std::prev(next)->end() == range.offset) {
    std::prev(next)->length += range.length;
  } else {
    claimed_.insert(next, range);
  }
  return true;
}

void Claims::release(Range range) {
  auto at = first_ending_after(range.offset);
  RDCP_ASSERT(at != claimed_.end() && at->offset <= range.offset && range.end() <= at->end());
  const Range before{at->offset, range.offset - at->offset};
  const Range after{range.end(), at->end() - range.end()};
  at = claimed_.erase(at);
  if (after.length > 0) at = claimed_.insert(at, after);
  if (before.length > 0) claimed_.insert(at, before);
}

bool Claims::store(Range range) {
  stored_bytes_ += range.length;
  RDCP_ASSERT(stored_bytes_ <= size_);
  return stored_bytes_ == size_;
}

}  // namespace rdcp::transfer
