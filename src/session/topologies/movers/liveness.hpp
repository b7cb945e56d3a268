#pragma once

#include "rdcp/base/watchdog.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::session {

// Watches one mover, from its start until it leaves. The job's own timeouts are long, as a copy
// that gives up has failed. A mover can be given up much sooner, as the others take its work.
class Liveness {
 public:
  static constexpr std::chrono::seconds kMostSilence{10};
  static constexpr std::chrono::seconds kMostStall{60};

  explicit Liveness(Time now)
      : ends_{End{{kMostSilence, now}}, End{{kMostSilence, now}}}, stall_(kMostStall, now) {}

  void hear(bool sends, const wire::Heartbeat& heartbeat) {
    End& end = ends_.at(sends ? 1 : 0);
    end.silence.restart();
    if (std::exchange(end.activity, heartbeat.activity) != heartbeat.activity) stall_.restart();
    end.idle = heartbeat.idle();
    end.busy_with = heartbeat.busy_with;
  }

  // Call this several times a second. Returns why the mover may be given up, if it may.
  std::optional<Error> check(Time now, bool held_up) {
    if (held_up || (ends_[0].idle && ends_[1].idle)) stall_.restart();
    const bool stalled = stall_.expired(now);
    bool silent = false;
    for (End& end : ends_) silent = end.silence.expired(now) || silent;
    if (silent)
      return Error(Status::timeout, "no word for " + std::to_string(kMostSilence.count()) + " s");
    if (!stalled) return std::nullopt;
    const std::string& path = ends_[ends_[0].busy_with.empty() ? 1 : 0].busy_with;
    return Error(Status::timeout, "no progress for " + std::to_string(kMostStall.count()) +
                                      (path.empty() ? " s" : " s on"))
        .on(path);
  }
  // True once the mover is half-way to being given up. Movers that fall silent together do not
  // reach the limit at the same moment.
  bool is_doubtful() const {
    return stall_.waited() > kMostStall / 2 ||
           std::max(ends_[0].silence.waited(), ends_[1].silence.waited()) > kMostSilence / 2;
  }

 private:
  struct End {
    Watchdog silence;
    std::uint64_t activity = 0;
    bool idle = false;
    std::string busy_with;
  };

  std::array<End, 2> ends_;  // the receiver, then the sender
  Watchdog stall_;
};

}  // namespace rdcp::session
