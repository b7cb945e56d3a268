#include "lane.hpp"

namespace rdcp::engine {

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
