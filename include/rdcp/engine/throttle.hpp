#pragma once

#include <atomic>

#include "rdcp/base/basics.hpp"

namespace rdcp::engine {

// Paces everyone who shares a rate limit. Bytes are booked before they are sent, so the total never
// exceeds the limit. A Schedule has no lock and no pointer, so processes may share one in memory.
class Schedule : NonCopyable {
 public:
  explicit Schedule(std::uint64_t bytes_per_second = 0) : rate_(bytes_per_second) {}

  // A rate of 0 means no limit. Changing the rate forgets earlier bookings.
  void set_rate(std::uint64_t bytes_per_second);
  bool limits() const { return rate_ > 0; }
  // The most bytes to book at once. It is small, so that an abandoned booking delays others little.
  std::uint64_t instalment() const { return limits() ? rate_ / 100 + 1 : UINT64_MAX; }
  // Returns the time at which the bytes may be sent.
  Time book(std::uint64_t bytes, Time now);

 private:
  static_assert(std::atomic<Time>::is_always_lock_free);

  std::atomic<std::uint64_t> rate_;
  std::atomic<Time> booked_until_{};
};

// Limits the lanes of one end by both --bwlimit and rdcpd's limit on all its transfers.
class Throttle : NonCopyable {
 public:
  Throttle(std::uint64_t bytes_per_second, Schedule* shared)
      : own_(bytes_per_second), shared_(shared) {}

  void set_rate(std::uint64_t bytes_per_second) { own_.set_rate(bytes_per_second); }
  bool limits() const { return own_.limits() || (shared_ != nullptr && shared_->limits()); }
  std::uint64_t instalment() const {
    return std::min(own_.instalment(), shared_ != nullptr ? shared_->instalment() : UINT64_MAX);
  }
  Time book(std::uint64_t bytes, Time now) {
    return std::max(own_.book(bytes, now), shared_ != nullptr ? shared_->book(bytes, now) : now);
  }

 private:
  Schedule own_;
  Schedule* shared_;
};

}  // namespace rdcp::engine
