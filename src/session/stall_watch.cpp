#include "stall_watch.hpp"

#include <fmt/format.h>

namespace rdcp::session {
namespace {

constexpr std::chrono::seconds kLatestNotice{120};

Error no_progress(Status status, std::chrono::seconds time, const std::string& path) {
  const char* more = path.empty() ? "" : " on";
  return Error(status, fmt::format("no progress for {} s{}", time.count(), more)).on(path);
}

}  // namespace

StallWatch::StallWatch(const JobSpec& spec, Duration grace)
    : limit_(spec.stall_seconds),
      notice_after_(limit_.count() == 0
                        ? kLatestNotice
                        : std::min(kLatestNotice, (limit_ + std::chrono::seconds(1)) / 2)),
      watchdog_(limit_.count() == 0 ? Duration::zero() : limit_ + grace, Clock::now()) {}

void StallWatch::restart() {
  watchdog_.restart();
  noticed_ = false;
}

std::optional<Error> StallWatch::check(Time now, const std::string& path) {
  if (watchdog_.expired(now)) {
    return no_progress(Status::timeout, limit_, path)
        .hint("--timeout sets the limit; " + std::string(kRunAgain));
  }
  if (path.empty() || watchdog_.waited() < notice_after_ || std::exchange(noticed_, true))
    return {};
  return no_progress(Status::ok, notice_after_, path)
      .hint(limit_.count() == 0 ? "still waiting"
                                : fmt::format("still waiting, for up to {} s", limit_.count()));
}

}  // namespace rdcp::session
