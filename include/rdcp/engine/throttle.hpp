#pragma once

#include <atomic>

#include "rdcp/base/basics.hpp"

namespace rdcp::engine {

// One schedule for all who share a limit on the rate. Bytes are paid for before they go, so the
// total never runs ahead of it. It has no lock and no pointer, so processes may share it in memory.
class Schedule : Pinned {
 public:
  explicit Schedule(std::uint64_t bytes_per_second = 0) : rate_(bytes_per_second) {}

  // 0 is no limit. What was booked at another rate is forgotten.
  void set_rate(std::uint64_t bytes_per_second);
  bool limits() const { return rate_ > 0; }
  // The most to book at once. Little, so that one who leaves has held up nobody for long.
  std::uint64_t instalment() const { return limits() ? rate_ / 100 + 1 : UINT64_MAX; }
  // Returns when the bytes may go.
  Time book(std::uint64_t bytes, Time now);

 private:
  static_assert(std::atomic<Time>::is_always_lock_free);

  std::atomic<std::uint64_t> rate_;
  std::atomic<Time> booked_until_{};
};

// What holds back the lanes of one end: --bwlimit, and rdcpd's limit on all its transfers.
class Throttle : Pinned {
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
