#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "rdcp/base/fd.hpp"

namespace rdcp {

// A queue from any thread to the one thread that polls it. It has no limit of its own, because the
// protocol's windows bound what is posted.
template <class T>
class Mailbox {
 public:
  void post(T item) {
    const std::lock_guard lock(mutex_);
    items_.push_back(std::move(item));
    if (items_.size() == 1) bell_.ring();
  }

  std::optional<T> take() {
    const std::lock_guard lock(mutex_);
    if (items_.empty()) return std::nullopt;
    std::optional<T> item = std::move(items_.front());
    items_.pop_front();
    if (items_.empty()) bell_.reset();
    return item;
  }

  std::deque<T> take_all() {
    const std::lock_guard lock(mutex_);
    if (!items_.empty()) bell_.reset();
    return std::exchange(items_, {});
  }

  void watch(PollSet& set) const { set.add(bell_.fd()); }

 private:
  std::mutex mutex_;
  std::deque<T> items_;
  Doorbell bell_;
};

}  // namespace rdcp
