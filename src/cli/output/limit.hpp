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
  bool at_source = false;  // which end, if the stage is metadata
};

// Finds the stage that took the most time, at either end. Returns nothing if an end sent no times.
std::optional<Limit> find_limit(const State& state);
// Returns the stage's name in JSON output.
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

  double bytes_per_second = 0;  // counting the bytes received and checked
  Cost sender;
  Cost receiver;
  std::vector<Rail> rails;
};

// Returns nothing unless a speed test has moved some data.
std::optional<Speed> find_speed(const State& state);

}  // namespace rdcp::cli
