#pragma once

#include <utility>

#include "rdcp/base/basics.hpp"

namespace rdcp::fs {

// While a DataTime exists, its thread's time counts as spent on file data rather than on metadata.
// DataTimes must not be nested.
class DataTime : NonCopyable {
 public:
  DataTime() = default;
  ~DataTime() { spent += Clock::now() - since_; }

  // Returns the time that this thread has spent on file data since the previous call.
  static Duration take() { return std::exchange(spent, {}); }

 private:
  static inline thread_local Duration spent{};

  Time since_ = Clock::now();
};

}  // namespace rdcp::fs
