#include "lane.hpp"

#include "rdcp/wire/session.hpp"

namespace rdcp::engine {

bool Lane::has_turn(Throttle& throttle, std::uint64_t bytes) {
  if (!turn_ && !throttle.limits()) return true;
  const Time now = Clock::now();
  if (!turn_) turn_ = throttle.book(bytes, now);
  if (now < *turn_) return false;
  turn_.reset();
  return true;
}

bool Lane::watch_turn(PollSet& set) {
  if (!turn_) return false;
  ++counters_.steps;  // to wait as the user asked is no stall
  set.wake_within(std::min<Duration>(*turn_ - Clock::now(), wire::kHeartbeatPeriod));
  return true;
}

LaneThread::LaneThread(std::unique_ptr<Lane> lane, std::function<void(Error)> on_failure)
    : lane_(std::move(lane)), thread_([this, fail = std::move(on_failure)] {
        try {
          run();
        } catch (...) {
          fail(current_error());
        }
      }) {}

LaneThread::~LaneThread() {
  stopping_ = true;
  lane_->bell().ring();
  thread_.join();
}

void LaneThread::run() {
  PollSet set;
  while (!stopping_) {
    if (lane_->step()) {
      lane_->counters().steps.fetch_add(1, std::memory_order_relaxed);
      continue;
    }
    lane_->watch(set);
    set.add(lane_->bell().fd());
    set.wait();
    if (set.was_ready(lane_->bell().fd())) lane_->bell().reset();
  }
}

}  // namespace rdcp::engine
