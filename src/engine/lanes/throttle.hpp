#pragma once

#include <algorithm>
#include <mutex>

#include "rdcp/base/basics.hpp"

namespace rdcp::engine {

// --bwlimit: one schedule for all the lanes of an end. Bytes are paid for before they go, so the
// total never runs ahead of the limit.
class Throttle : Pinned {
 public:
  explicit Throttle(std::uint64_t bytes_per_second)
      : rate_(static_cast<double>(bytes_per_second)) {}

  bool limits() const { return rate_ > 0; }

  // Returns when the bytes may go.
  Time book(std::uint64_t bytes, Time now) {
    // Time that was lost to waking late is made up, but not that of a long pause.
    constexpr auto kMostCredit = std::chrono::milliseconds(50);
    const std::chrono::duration<double> cost(static_cast<double>(bytes) / rate_);
    const std::lock_guard lock(mutex_);
    booked_until_ = booked_until_ == Time() ? now : std::max(booked_until_, now - kMostCredit);
    booked_until_ += std::chrono::duration_cast<Duration>(cost);
    return booked_until_;
  }

 private:
  double rate_;
  std::mutex mutex_;
  Time booked_until_;
};

}  // namespace rdcp::engine
