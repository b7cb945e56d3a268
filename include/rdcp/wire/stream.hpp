#pragma once

#include <memory>
#include <optional>

#include "rdcp/base/fd.hpp"

namespace rdcp::wire {

// A two-way byte stream, used by one thread. It never blocks.
class Stream : NonCopyable {
 public:
  virtual ~Stream() = default;

  // These return the bytes moved, 0 if the call would block, or nothing once the peer has gone.
  virtual std::optional<std::size_t> read(ByteSpan into) = 0;
  // After write() returns 0, the next call must offer the same bytes.
  virtual std::optional<std::size_t> write(ByteView bytes) = 0;
  // A stream may buffer bytes that poll cannot see, so read until 0 before sleeping.
  virtual void watch(PollSet& set, bool reading, bool writing) const = 0;
};

// Makes a Stream of two pipes, or of one socket if `out` is empty.
std::unique_ptr<Stream> make_stream(Fd in, Fd out);

}  // namespace rdcp::wire
