#pragma once

#include <span>
#include <vector>

#include "rdcp/wire/files.hpp"

namespace rdcp::transfer {

// What the sending end of one lane has sent that the receiving end has not yet counted as taken.
// If the lane is retired, that is what was lost with it.
class LaneLog {
 public:
  // The next chunk. It may stand for no data.
  void add(std::span<const wire::Extent> extents);
  // The first `chunks` need never be sent again. Throws if that is more than there were.
  void taken(std::uint64_t chunks);

  std::uint64_t chunks() const { return chunks_; }
  // Nothing more should be sent until some is taken.
  bool full() const { return entries_.size() >= wire::kEntryWindow; }
  // Each as it was sent, so that a duplicate has the bounds of what it duplicates.
  std::vector<wire::Extent> untaken() const;

 private:
  struct Entry {
    std::uint64_t chunk = 0;
    wire::Extent extent;
  };

  std::vector<Entry> entries_;  // which, unlike a deque, soon stops allocating
  std::uint64_t chunks_ = 0;
};

}  // namespace rdcp::transfer
