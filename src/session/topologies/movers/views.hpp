// Compares what movers see at the operands. A mover that lacks a mount sees the bare directory
// beneath it instead.
#pragma once

#include <span>

#include "rdcp/wire/movers.hpp"

namespace rdcp::session {

struct Views {
  wire::View source;
  wire::View destination;
};

// Says why a mover that sees `own` may not work with those that see `reference`, if it may not.
// Unless this is `before_writing`, the copy may have made some of the destination since.
std::optional<Error> objection_to(const Views& own, const Views& reference, bool before_writing);

struct Election {
  const Views* winner = nullptr;  // null if no view is plainly the right one
  std::size_t supporters = 0;
};

Election elect(std::span<const Views* const> candidates);

// True if every source exists, and no source directory is empty.
bool shows_content(const wire::View& source);

}  // namespace rdcp::session
