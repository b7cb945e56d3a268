#pragma once

#include <poll.h>

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "rdcp/base/basics.hpp"

namespace rdcp {

// Owns a C handle: `using Region = Handle<ibv_mr, ibv_dereg_mr>`.
template <auto Release>
struct Releaser {
  void operator()(auto* handle) const { (void)Release(handle); }
};
template <class T, auto Release>
using Handle = std::unique_ptr<T, Releaser<Release>>;

// Owns a descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }
  // Returns errno or 0. NFS and Lustre report a full disk as late as this.
  [[nodiscard]] int close();

 private:
  int fd_ = -1;
};

void make_nonblocking(int fd);
bool is_readable(int fd);
// Returns two connected, non-blocking stream sockets.
std::pair<Fd, Fd> socket_pair();

// Wakes a thread that sleeps in a PollSet. Any thread may signal.
class Doorbell {
 public:
  Doorbell();
  void ring() const;
  void reset() const;
  int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

// The descriptors and the timeout for one thread's next poll(). Its storage is reused.
class PollSet {
 public:
  void add(int fd, short events = POLLIN) { fds_.push_back({fd, events, 0}); }
  // Makes the next wait() return at once, as there is work that no descriptor will announce.
  void stay_awake() { wake_within(Duration::zero()); }
  void wake_within(Duration time) { soonest_ = std::min(time, soonest_.value_or(time)); }
  // Sleeps until a descriptor is ready or the time is up, and empties the set.
  void wait(std::optional<Duration> at_most = std::nullopt);
  // Returns true if the last wait() found the descriptor ready.
  bool was_ready(int fd) const;

 private:
  std::vector<pollfd> fds_;
  std::vector<pollfd> polled_;
  std::optional<Duration> soonest_;
};

}  // namespace rdcp
