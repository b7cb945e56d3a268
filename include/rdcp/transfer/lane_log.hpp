#pragma once

#include <span>
#include <vector>

#include "rdcp/wire/chunk.hpp"
#include "rdcp/wire/files.hpp"

namespace rdcp::transfer {

// Records what one lane has sent that the receiving end has not yet counted as taken. If the lane
// is retired, those extents were lost with it.
class LaneLog {
 public:
  LaneLog() { entries_.reserve(wire::kMaxExtents); }

  // Records the next chunk. `extents` is empty if the chunk accounts for no file data.
  void add(std::span<const wire::Extent> extents);
  // Forgets the first `chunks` chunks, which need no resending. Throws if fewer were sent.
  void taken(std::uint64_t chunks);

  std::uint64_t chunks() const { return chunks_; }
  // While the log is full, the lane should send nothing more.
  bool full() const { return entries_.size() >= wire::kEntryWindow; }
  // Each extent keeps the bounds that it was sent with, so a duplicate matches the original.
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
