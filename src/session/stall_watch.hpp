#pragma once

#include "rdcp/base/error.hpp"
#include "rdcp/base/watchdog.hpp"
#include "rdcp/session/job_spec.hpp"

namespace rdcp::session {

// Times a copy that is heard from but gets nothing done. The user is told once which path it waits
// for, long before it is given up.
class StallWatch {
 public:
  // With `grace`, this watch outlasts another of the same command by that much.
  explicit StallWatch(const JobSpec& spec, Duration grace = {});

  void restart();
  // Call it several times a second, with the path that the end is busy with, if any. It returns a
  // notice, whose status is ok, and later the failure.
  std::optional<Error> check(Time now, const std::string& path);

 private:
  std::chrono::seconds limit_;
  std::chrono::seconds notice_after_;
  Watchdog watchdog_;
  bool noticed_ = false;
};

}  // namespace rdcp::session
