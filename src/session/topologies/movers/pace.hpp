#pragma once

#include <cmath>
#include <utility>

#include "rdcp/base/basics.hpp"

namespace rdcp::session {

// Estimates how much a mover gets done in a second, while it has work. Older results count for
// ever less.
class Pace {
 public:
  void add(std::uint64_t amount) { unmeasured_ += static_cast<double>(amount); }
  // Call this when the mover gets work after having had none.
  void resume(Time now) { since_ = now; }

  // Counts the amounts that were added since the last call as the work of the time since then.
  void measure(Time now) {
    constexpr double kMemorySeconds = 2;
    if (unmeasured_ == 0) return;
    const double seconds = std::chrono::duration<double>(now - std::exchange(since_, now)).count();
    const double fading = std::exp(-seconds / kMemorySeconds);
    amount_ = amount_ * fading + std::exchange(unmeasured_, 0);
    seconds_ = seconds_ * fading + seconds;
  }

  // This is 0 until there is a result.
  double per_second() const { return seconds_ > 0 ? amount_ / seconds_ : 0; }
  // Returns about how much was done in the last two seconds.
  double recent_amount() const { return amount_; }

 private:
  Time since_;
  double unmeasured_ = 0;
  double amount_ = 0;
  double seconds_ = 0;
};

}  // namespace rdcp::session
