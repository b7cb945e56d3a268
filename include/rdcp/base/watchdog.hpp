#pragma once

#include <algorithm>

#include "rdcp/base/basics.hpp"

namespace rdcp {

// Measures how long something has been awaited. Time during which this process was itself stopped,
// as by Ctrl-Z, does not count. A limit of zero never runs out.
class Watchdog {
 public:
  Watchdog(Duration limit, Time now) : limit_(limit), last_(now) {}

  void restart() { waited_ = {}; }
  Duration waited() const { return waited_; }
  // Returns true once the limit has passed. Call it several times a second.
  bool expired(Time now) {
    waited_ += std::min<Duration>(now - last_, std::chrono::seconds(1));
    last_ = now;
    return limit_ != Duration::zero() && waited_ > limit_;
  }

 private:
  Duration limit_;
  Time last_;
  Duration waited_{};
};

}  // namespace rdcp
