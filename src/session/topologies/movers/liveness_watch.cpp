#include "liveness_watch.hpp"

#include <fmt/format.h>

#include "rdcp/base/host_list.hpp"

namespace rdcp::session {
namespace {

constexpr std::chrono::seconds kMostSilence{10};
constexpr std::chrono::seconds kMostStall{60};

}  // namespace

void LivenessWatch::joined(GroupId group, Time now) {
  const End end{{kMostSilence, now}};
  movers_.emplace(group, Mover{{end, end}, {kMostStall, now}});
}

void LivenessWatch::hear(EndId end, const wire::Heartbeat& heartbeat) {
  Mover& mover = movers_.at(end.group);
  End& heard = mover.ends.at(end.sends ? 1 : 0);
  heard.silence.restart();
  if (std::exchange(heard.activity, heartbeat.activity) != heartbeat.activity)
    mover.stall.restart();
  heard.idle = heartbeat.idle();
  heard.busy_with = heartbeat.busy_with;
}

std::optional<Error> LivenessWatch::Mover::check(Time now, bool held_up) {
  if (held_up || (ends[0].idle && ends[1].idle)) stall.restart();
  const bool stalled = stall.expired(now);
  bool silent = false;
  for (End& end : ends) silent = end.silence.expired(now) || silent;
  if (silent) return Error(Status::timeout, fmt::format("no word for {} s", kMostSilence.count()));
  if (!stalled) return std::nullopt;
  const std::string& path = ends[ends[0].busy_with.empty() ? 1 : 0].busy_with;
  return Error(Status::timeout,
               fmt::format("no progress for {} s{}", kMostStall.count(), path.empty() ? "" : " on"))
      .on(path);
}

// Movers that fall silent together do not reach the limit at the same moment, so a mover is
// doubtful from half of it.
bool LivenessWatch::Mover::is_doubtful() const {
  return stall.waited() > kMostStall / 2 ||
         std::max(ends[0].silence.waited(), ends[1].silence.waited()) > kMostSilence / 2;
}

// If most movers are silent or stalled, the fault lies in something that they share, and giving
// them up would not help. Nor is a second mover given up for the same path, which may be coming
// back from tape.
void LivenessWatch::tick(Time now, bool held_up) {
  std::map<GroupId, Error> troubled;
  std::vector<std::string> doubtful;
  for (auto& [group, mover] : movers_) {
    if (std::optional<Error> trouble = mover.check(now, held_up))
      troubled.emplace(group, std::move(*trouble));
    if (mover.is_doubtful()) doubtful.push_back(layout_.groups[group].node);
  }
  const bool waits =
      !troubled.empty() && (2 * doubtful.size() > movers_.size() || spec_.timeout_seconds == 0);
  if (!std::exchange(waiting_, waits) && waits) {
    actions_.report(Error(Status::ok, "waiting for " + fold_hosts(doubtful))
                        .because(troubled.begin()->second.message()));
  }
  if (waits) return;
  for (auto& [group, trouble] : troubled) {
    if (!trouble.path.empty() &&
        stalled_paths_.try_emplace(trouble.path, group).first->second != group)
      continue;
    actions_.fail({group, false}, {"", std::move(trouble), true});
  }
}

}  // namespace rdcp::session
