#pragma once

#include <optional>

#include "rdcp/base/fd.hpp"

namespace rdcp::wire {

// Bytes in both directions, for one thread. It never blocks.
class Stream : Pinned {
 public:
  virtual ~Stream() = default;

  // These return how much was moved, which is 0 for "not now", or nothing once the peer has gone.
  virtual std::optional<std::size_t> read(ByteSpan into) = 0;
  // After a 0, the next call must offer the same bytes.
  virtual std::optional<std::size_t> write(ByteView bytes) = 0;
  // A stream may hold bytes that no descriptor announces, so read until 0 before sleeping.
  virtual void watch(PollSet& set, bool reading, bool writing) const = 0;
};

}  // namespace rdcp::wire
