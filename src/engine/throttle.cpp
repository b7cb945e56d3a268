#include "rdcp/engine/throttle.hpp"

#include <algorithm>

namespace rdcp::engine {

void Schedule::set_rate(std::uint64_t bytes_per_second) {
  if (rate_.exchange(bytes_per_second) != bytes_per_second) booked_until_ = Time();
}

Time Schedule::book(std::uint64_t bytes, Time now) {
  // A lane may catch up on time that it lost by waking late, but not on a long pause.
  constexpr auto kMostCredit = std::chrono::milliseconds(50);
  const std::uint64_t rate = rate_;
  if (rate == 0) return now;
  const auto cost = std::chrono::duration_cast<Duration>(
      std::chrono::duration<double>(static_cast<double>(bytes) / static_cast<double>(rate)));
  for (Time booked = booked_until_;;) {
    const Time until = (booked == Time() ? now : std::max(booked, now - kMostCredit)) + cost;
    if (booked_until_.compare_exchange_weak(booked, until)) return until;
  }
}

}  // namespace rdcp::engine
