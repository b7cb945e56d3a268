#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "rdcp/engine/end.hpp"
#include "rdcp/engine/throttle.hpp"
#include "rdcp/fs/disk_queue.hpp"
#include "rdcp/net/negotiation.hpp"
#include "stopwatch.hpp"

namespace rdcp::engine {

// What a lane is made from.
struct LaneKit {
  net::OpenLink link;
  std::unique_ptr<fs::DiskQueue> disk;
  wire::LanePlan plan;
  bool must_map = false;  // --buffers=mapped
  bool compresses = false;
  // Says something to the user, once per transfer for each distinct operation. Any thread may call.
  std::function<void(Error)> notify;
  Throttle* throttle = nullptr;
  Shortcut* shortcut = nullptr;  // in a local copy, in place of the link and the disk queue
};

// A receiving lane has this many buffers of its own, at most, beside its link's slots.
constexpr std::uint32_t kMaxSpareBuffers = 16;
constexpr std::uint32_t kDiskQueueDepth = wire::kMaxSlots + kMaxSpareBuffers;

// Takes chunks through every step, between one Link and one disk queue. Only its own thread uses
// it, except for the counters.
class Lane : Pinned {
 public:
  struct Counters {
    std::atomic<std::uint64_t> bytes = 0;
    std::atomic<std::uint64_t> mapped_bytes = 0;
    std::atomic<std::uint64_t> hole_bytes = 0;
    std::atomic<std::uint64_t> saved_bytes = 0;
    std::atomic<std::uint64_t> steps = 0;
    Stopwatch time;
    std::atomic<wire::Number> awaited_file = 0;  // that it may be waiting to read or write

    // In chunks, as wire::LaneCounts has them. A sending lane is told `taken`.
    std::atomic<std::uint64_t> offered = 0;
    std::atomic<std::uint64_t> received = 0;
    std::atomic<std::uint64_t> taken = 0;
    // While a receiving lane sleeps with only its link to wait for, a new number for each sleep.
    std::atomic<std::uint64_t> starving_nap = 0;
  };

  virtual ~Lane() = default;

  // Does what can be done without waiting. False if that was nothing.
  virtual bool step() = 0;
  virtual void watch(PollSet& set) = 0;
  // Closes the link, and waits until nothing of this lane can touch a file. A sending lane returns
  // what it had that is not `taken`. Only its destructor may follow.
  virtual std::vector<wire::Extent> wind_down() { return {}; }

  Counters& counters() { return *counters_; }
  const std::shared_ptr<Counters>& shared_counters() const { return counters_; }
  const Doorbell& bell() const { return bell_; }

 protected:
  void turn_to(Stage stage) { counters_->time.turn_to(stage); }
  void wait_on(wire::Number file) {
    counters_->awaited_file.store(file, std::memory_order_relaxed);
  }
  // True once the throttle lets these bytes go. Until then call it again for the same bytes, and
  // watch_turn() before sleeping.
  bool has_turn(Throttle& throttle, std::uint64_t bytes);
  // False if the lane is not waiting for its turn.
  bool watch_turn(PollSet& set);

 private:
  std::optional<Time> turn_;
  std::uint64_t booked_bytes_ = 0;
  std::shared_ptr<Counters> counters_ = std::make_shared<Counters>();
  Doorbell bell_;
};

// Runs a lane until it fails, is retired, or this is destroyed. A lane that fails keeps its link
// open until one of the other two, so that the Coordinator hears the cause before the peer sees the
// effect.
class LaneThread : Pinned {
 public:
  // Both are called on the lane's thread.
  struct Events {
    std::function<void(Error)> failed;
    std::function<void(std::vector<wire::Extent> lost)> retired;
  };

  // It keeps to those cores, if there are any.
  LaneThread(std::unique_ptr<Lane> lane, Events events, std::vector<unsigned> cores = {});
  ~LaneThread();

  void wake() { lane_->bell().ring(); }
  void retire();

 private:
  void live();
  void run();
  void sleep(PollSet& set);

  std::unique_ptr<Lane> lane_;
  Events events_;
  std::atomic<bool> retiring_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace rdcp::engine
