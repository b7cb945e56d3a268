// Counts what the calling thread asks of the allocator and of verbs, by standing in front of them.
#pragma once

#include <cstdint>

namespace rdcp::testing {

struct Tally {
  std::uint64_t allocations = 0;
  std::uint64_t registrations = 0;
  std::uint64_t work_requests = 0;  // on send queues
};

Tally& tally();

}  // namespace rdcp::testing
