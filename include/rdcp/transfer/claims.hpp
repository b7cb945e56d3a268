#pragma once

#include <vector>

#include "rdcp/base/basics.hpp"

namespace rdcp::transfer {

// Tracks the claimed bytes of one attempt at a file. A lane claims a range before it writes there,
// so no byte is written twice, and none after the file is full.
class Claims {
 public:
  explicit Claims(std::uint64_t size) : size_(size) {}

  // Returns false if any of the range is claimed already. Throws if it is not within the file.
  bool claim(Range range);
  // Gives back a claimed range that was not stored.
  void release(Range range);
  // Notes that a claimed range is stored. Returns true if the file is now full.
  bool store(Range range);

 private:
  std::vector<Range>::iterator first_ending_after(std::uint64_t offset);

  std::uint64_t size_;
  std::uint64_t stored_bytes_ = 0;
  std::vector<Range> claimed_;  // sorted, and no two touch
};

}  // namespace rdcp::transfer
