#pragma once

#include <utility>

#include "rdcp/base/basics.hpp"

namespace rdcp::fs {

// While one lives, its thread's time counts as spent on files' data rather than their metadata.
// They do not nest.
class DataTime : Pinned {
 public:
  DataTime() = default;
  ~DataTime() { spent += Clock::now() - since_; }

  // This thread's, since it last asked.
  static Duration take() { return std::exchange(spent, {}); }

 private:
  static inline thread_local Duration spent{};

  Time since_ = Clock::now();
};

}  // namespace rdcp::fs
