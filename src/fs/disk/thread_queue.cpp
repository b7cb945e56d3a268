#include <unistd.h>

#include <condition_variable>
#include <thread>

#include "rdcp/base/error.hpp"
#include "rdcp/base/mailbox.hpp"
#include "rdcp/fs/disk_queue.hpp"

namespace rdcp::fs {
namespace {

// Given a few lanes, this many threads per lane keep an NVMe drive busy with 1 MB requests.
constexpr std::size_t kMaxWorkers = 4;

DiskQueue::Completion perform(const DiskQueue::Request& request) {
  DiskQueue::Completion done{request.token, 0, 0};
  while (done.bytes < request.buffer.size()) {
    const ByteSpan rest = request.buffer.subspan(done.bytes);
    const auto offset = static_cast<off_t>(request.offset + done.bytes);
    const ssize_t result = request.write ? ::pwrite(request.fd, rest.data(), rest.size(), offset)
                                         : ::pread(request.fd, rest.data(), rest.size(), offset);
    if (result < 0 && errno == EINTR) continue;
    if (result < 0) done.error = errno;
    if (result <= 0) break;
    done.bytes += static_cast<std::size_t>(result);
  }
  return done;
}

class ThreadQueue final : public DiskQueue {
 public:
  explicit ThreadQueue(std::uint32_t depth) : depth_(depth) {}

  ~ThreadQueue() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  void pin(ByteSpan /*memory*/) override {}  // pread and pwrite cannot use registered buffers

  void submit(const Request& request) override {
    RDCP_ASSERT(request.token < depth_);
    {
      const std::lock_guard lock(mutex_);
      requests_.push_back(request);
    }
    changed_.notify_one();
    if (++in_flight_ > workers_.size() && workers_.size() < kMaxWorkers) {
      workers_.emplace_back([this] { work(); });
    }
  }

  std::optional<Completion> reap() override {
    std::optional<Completion> done = completions_.take();
    if (done) --in_flight_;
    return done;
  }

  void watch(PollSet& set) override { completions_.watch(set); }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return stopping_ || !requests_.empty(); });
      if (requests_.empty()) return;
      const Request request = requests_.front();
      requests_.pop_front();
      lock.unlock();
      completions_.post(perform(request));
      lock.lock();
    }
  }

  std::uint32_t depth_;
  std::size_t in_flight_ = 0;
  std::vector<std::thread> workers_;
  Mailbox<Completion> completions_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> requests_;
  bool stopping_ = false;
};

}  // namespace

std::unique_ptr<DiskQueue> make_thread_queue(std::uint32_t depth) {
  return std::make_unique<ThreadQueue>(depth);
}

}  // namespace rdcp::fs
