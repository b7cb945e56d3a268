// Where an end's time went, in microseconds. It travels in heartbeats.
#pragma once

#include <vector>

#include "rdcp/base/basics.hpp"

namespace rdcp::wire {

inline std::uint64_t microseconds_in(Duration time) {
  return static_cast<std::uint64_t>(std::chrono::ceil<std::chrono::microseconds>(time).count());
}

struct Timing {
  std::uint64_t elapsed = 0;

  // These are averages over the lanes. A lane was idle for the rest of the elapsed time.
  std::uint64_t reading = 0;
  std::uint64_t writing = 0;
  std::uint64_t sealing = 0;
  std::uint64_t compressing = 0;
  std::uint64_t driving_link = 0;
  std::uint64_t awaiting_link = 0;
  std::uint64_t throttled = 0;

  // These two divide the file pool's busy time in proportion to what its threads did.
  std::uint64_t file_data = 0;
  std::uint64_t metadata = 0;

  void fields(auto& io) {
    io(elapsed, reading, writing, sealing, compressing, driving_link, awaiting_link, throttled,
       file_data, metadata);
  }
  // Adds one of `ends` ends to their average.
  void add(const Timing& end, std::uint64_t ends) {
    for (const auto time : {&Timing::elapsed, &Timing::reading, &Timing::writing, &Timing::sealing,
                            &Timing::compressing, &Timing::driving_link, &Timing::awaiting_link,
                            &Timing::throttled, &Timing::file_data, &Timing::metadata}) {
      this->*time += end.*time / ends;
    }
  }
};

// One end's part of a speed test, from its first chunk on.
struct Measurement {
  std::uint64_t bytes = 0;
  std::uint64_t elapsed = 0;
  std::uint64_t cpu = 0;  // of its whole process
  std::vector<std::uint64_t> lane_bytes;

  void fields(auto& io) { io(bytes, elapsed, cpu, lane_bytes); }
};

}  // namespace rdcp::wire
