#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "rdcp/base/basics.hpp"
#include "rdcp/base/error.hpp"
#include "rdcp/transfer/place.hpp"
#include "rdcp/wire/timing.hpp"

namespace rdcp::engine {

// Decides how many threads the file pool runs. On a local disk more threads than cores only
// contend; on NFS or Lustre each waits for a server, and many are needed. So it doubles the width
// while the threads mostly wait, and takes back a doubling that did not raise the rate.
class Width {
 public:
  // A measurement over a period in which tasks were always waiting.
  struct Sample {
    double operations_per_second = 0;
    double busy_share = 0;  // the share of the threads' time spent on a CPU
  };

  Width(std::size_t start, std::size_t cap) : threads_(std::min(start, cap)), cap_(cap) {}

  std::size_t threads() const { return threads_; }
  void observe(Sample sample);

 private:
  struct Trial {
    std::size_t threads_before = 0;
    double rate_before = 0;
  };

  std::size_t threads_;
  std::size_t cap_;
  std::optional<Trial> trial_;
  unsigned rest_ = 0;  // samples to let pass before the next trial
};

// Runs many blocking file operations at once. Any thread may submit; only the owner controls it.
class FilePool : NonCopyable {
 public:
  using Task = std::function<void()>;

  // What a task throws goes to `on_failure`, on the task's thread.
  // A pool that `starts_wide` runs `cap` threads from the start.
  FilePool(std::size_t cap, std::function<void(Error)> on_failure, bool starts_wide = false);
  ~FilePool() { stop(); }

  void submit(Task task);
  // Submits a task that recurs even if the copy is stalled, and so must not count as progress.
  void submit_upkeep(Task task);
  // A task calls this before each file. It feeds the Width, the heartbeat and busy_with(). Once the
  // pool is stopping it throws an exception that is not an Error, so that a long task ends.
  void working_on(const transfer::PlacePtr& directory, std::string_view name);
  void throw_if_stopped() const;

  // Adjusts the width. Returns how soon to call it again, if there is work waiting.
  std::optional<Duration> tune(Time now);
  std::uint64_t operations() const { return operations_; }
  void add_timing(wire::Timing& timing);
  // The path of the operation that has been running longest.
  std::string busy_with();
  // Drops the tasks that have not started, now and from now on, and waits for the others.
  void stop();

 private:
  struct Worker {
    std::thread thread;
    std::mutex mutex;
    transfer::PlacePtr directory;
    std::string name;
    bool did_upkeep = false;
    std::uint64_t since = 0;  // the value of operations_ when this operation began
  };

  struct Mark {
    Time time;
    std::uint64_t operations = 0;
    Duration cpu{};
  };

  void work(Worker& self);
  void call_up_workers();
  Duration cpu_time();

  static thread_local Worker* current_worker;

  std::function<void(Error)> on_failure_;
  std::atomic<std::uint64_t> operations_ = 0;
  std::optional<Mark> mark_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Width width_;
  std::deque<Task> tasks_;
  std::list<Worker> workers_;
  std::size_t running_ = 0;
  Time busy_since_;
  Duration busy_{};      // the time during which any task was running
  Duration in_tasks_{};  // summed over all threads, as is on_data_
  Duration on_data_{};
  std::atomic<bool> stopped_ = false;
};

}  // namespace rdcp::engine
