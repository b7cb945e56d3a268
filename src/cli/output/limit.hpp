// What held a copy back, and what a speed test found.
#pragma once

#include "rdcp/session/state.hpp"

namespace rdcp::cli {

using session::State;

struct Limit {
  enum class Stage : std::uint8_t {
    source_disk,
    seal,
    compression,
    link,
    locked_memory,
    rate_limit,
    destination_disk,
    metadata,
    start_up,
  };

  Stage stage{};
  double share = 0;        // of the copy's time
  bool at_source = false;  // for metadata
};

// From the time that each stage took or waited, at both ends. Empty if an end did not say.
std::optional<Limit> find_limit(const State& state);
// The spelling in JSON.
std::string_view name_of(Limit::Stage stage);

struct Speed {
  struct Cost {
    double cores = 0;
    double seconds_per_gibibyte = 0;
  };

  struct Rail {
    State::Lane first;
    std::size_t lanes = 0;
    double bytes_per_second = 0;
  };

  double bytes_per_second = 0;  // as they were received and checked
  Cost sender;
  Cost receiver;
  std::vector<Rail> rails;
};

// Empty unless a speed test has moved something.
std::optional<Speed> find_speed(const State& state);

}  // namespace rdcp::cli
