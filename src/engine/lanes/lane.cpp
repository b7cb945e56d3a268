#include "lane.hpp"

#include "rdcp/base/placement.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::engine {

bool Lane::has_turn(Throttle& throttle, std::uint64_t bytes) {
  if (!turn_ && !throttle.limits()) return true;
  const Time now = Clock::now();
  while (!turn_ || (*turn_ <= now && booked_bytes_ < bytes)) {
    const std::uint64_t more = std::min(bytes - booked_bytes_, throttle.instalment());
    booked_bytes_ += more;
    turn_ = more > 0 ? throttle.book(more, now) : now;
  }
  if (now < *turn_) return false;
  booked_bytes_ = 0;
  turn_.reset();
  return true;
}

bool Lane::watch_turn(PollSet& set) {
  if (!turn_) return false;
  turn_to(Stage::throttled);
  ++counters().steps;  // waiting for the rate limit must not count as a stall
  set.wake_within(std::min<Duration>(*turn_ - Clock::now(), wire::kHeartbeatPeriod));
  return true;
}

LaneThread::LaneThread(std::unique_ptr<Lane> lane, Events events, std::vector<unsigned> cores)
    : lane_(std::move(lane)), events_(std::move(events)), thread_([this, near = std::move(cores)] {
        keep_thread_on(near);
        live();
      }) {}

LaneThread::~LaneThread() {
  stopping_ = true;
  wake();
  thread_.join();
}

void LaneThread::retire() {
  retiring_ = true;
  wake();
}

void LaneThread::live() {
  const auto attempt = [this](const auto& step) {
    try {
      step();
    } catch (...) {
      events_.failed(current_error());
    }
  };
  attempt([this] { run(); });
  attempt([this] {
    for (PollSet set; !stopping_ && !retiring_;) sleep(set);
    if (retiring_) events_.retired(lane_->wind_down());
  });
}

void LaneThread::run() {
  PollSet set;
  while (!stopping_ && !retiring_) {
    if (lane_->step()) {
      lane_->counters().steps.fetch_add(1, std::memory_order_relaxed);
      continue;
    }
    lane_->watch(set);
    sleep(set);
  }
}

void LaneThread::sleep(PollSet& set) {
  set.add(lane_->bell().fd());
  set.wait();
  if (set.was_ready(lane_->bell().fd())) lane_->bell().reset();
}

}  // namespace rdcp::engine
