// The part of LaneSet that notices a dead lane, retires it, and falls back when none is left.
#include <fmt/core.h>

#include "lane_set.hpp"

namespace rdcp::engine {

using wire::Type;

namespace {

constexpr const char* kCheckTheLink = "check the link between the hosts";

std::string check_and_run_again() { return fmt::format("{}; {}", kCheckTheLink, kRunAgain); }

}  // namespace

void LaneSet::hear_of_health(const wire::Frame& frame) {
  if (frame.type == Type::lane_counts) return hear_counts(wire::decode<wire::LaneCounts>(frame));
  if (negotiator_.joinable()) {
    if (early_.size() == wire::kMaxLanes) throw wire::unexpected(frame);
    return early_.push_back(frame);
  }
  if (!hop_.job.sends) {
    const auto failure = wire::decode<wire::LaneFailed>(frame);
    return retire(failure.lane, failure.error.message());
  }
  const auto news = wire::decode<wire::LaneRetired>(frame);
  if (member(news.lane).retiring) throw wire::unexpected(frame);
  member(news.lane).counters->taken = news.taken;
  retire(news.lane, news.cause);
  // The receiver is negotiating already, so this end must not finish before it has answered.
  negotiating_ = may_fall_back() && std::all_of(lanes_.begin(), lanes_.end(),
                                                [](const Member& lane) { return lane.retiring; });
}

LaneSet::Member& LaneSet::member(std::uint32_t lane) {
  if (lane >= lanes_.size()) throw protocol_error("it speaks of a lane that was never made");
  return lanes_[lane];
}

std::uint64_t LaneSet::chunks_taken() const {
  std::uint64_t chunks = 0;
  for (const Member& lane : lanes_) chunks += lane.counters->taken;
  return chunks;
}

void LaneSet::send_counts() {
  wire::LaneCounts counts;
  for (const Member& lane : lanes_) {
    counts.chunks.push_back(hop_.job.sends ? lane.counters->offered : lane.counters->taken);
  }
  chunks_counted_ = chunks_taken();
  hop_.channel.send(wire::encode(counts));
}

// TCP, and so iWARP, would take a quarter of an hour to give up on a path that has gone silent. But
// if the sender is alive and has a chunk on a lane, and the receiver waits there in vain, it is
// dead.
void LaneSet::hear_counts(const wire::LaneCounts& counts) {
  const Time now = Clock::now();
  for (std::uint32_t index = 0; index < std::min(counts.chunks.size(), lanes_.size()); ++index) {
    Member& lane = lanes_[index];
    if (lane.retiring) continue;
    if (hop_.job.sends) {
      if (lane.counters->taken.exchange(counts.chunks[index]) != counts.chunks[index]) {
        lane.thread->wake();
      }
      continue;
    }
    const std::uint64_t nap = lane.counters->starving_nap;
    const bool still_starving = std::exchange(lane.nap, nap) == nap && nap != 0;
    if (!still_starving || counts.chunks[index] <= lane.counters->received) lane.starving.renew();
    if (lane.starving.run_out(now)) retire(index, "a lane failed: its data stopped arriving");
  }
}

void LaneSet::failed(std::uint32_t lane, Error error) {
  const bool of_the_link = error.status == Status::network || error.number == EBADMSG;
  if (!recovers_ || !of_the_link) {
    if (error.remedy.empty() && error.status == Status::network) {
      error.remedy = check_and_run_again();
    }
    throw std::move(error);
  }
  if (!hop_.job.sends) return retire(lane, error.message());
  if (!member(lane).retiring) hop_.channel.send(wire::encode(wire::LaneFailed{lane, error}));
}

void LaneSet::retire(std::uint32_t lane, std::string cause) {
  Member& retiree = member(lane);
  if (!recovers_ && !retiree.retiring) throw protocol_error("it retires a lane that cannot be");
  if (std::exchange(retiree.retiring, true)) return;
  retiree.cause = std::move(cause);
  retiree.thread->retire();
}

void LaneSet::retired(std::uint32_t lane, const std::vector<wire::Extent>& lost) {
  Member& retiree = member(lane);
  retiree.thread.reset();
  const bool last = std::none_of(lanes_.begin(), lanes_.end(),
                                 [](const Member& other) { return other.thread != nullptr; });
  if (hop_.job.sends) {
    for (std::span rest(lost); !rest.empty();) {
      const auto some = rest.first(std::min(rest.size(), wire::kMaxListItems));
      hop_.channel.send(wire::encode(wire::Lost{{some.begin(), some.end()}}));
      rest = rest.subspan(some.size());
    }
  } else if (role_->finished()) {
    return;  // and so may the sender be, which would then never answer
  } else if (last && !may_fall_back()) {
    throw Error(Status::network,
                fmt::format("cannot go on with --transport={}", name_of(hop_.job.lanes.transport)))
        .because(retiree.cause)
        .hint(check_and_run_again());
  } else {
    hop_.channel.send(
        wire::encode(wire::LaneRetired{lane, retiree.counters->taken, retiree.cause}));
    if (!last) tell_of_loss(retiree);
  }
  if (last && may_fall_back()) fall_back(retiree.cause);
}

void LaneSet::tell_of_loss(const Member& lost) {
  const bool rail_lives = std::any_of(lanes_.begin(), lanes_.end(), [&](const Member& lane) {
    return lane.thread && lane.link.shares_rail_with(lost.link);
  });
  const std::string what = rail_lives ? "going on with fewer lanes"
                                      : fmt::format("going on without the rail from {} to {}",
                                                    lost.link.peer_address, lost.link.address);
  hop_.notify(Error(Status::ok, what).because(lost.cause));
}

bool LaneSet::may_fall_back() const {
  return hop_.job.lanes.transport == wire::Transport::automatic;
}

// Each step is down, from RDMA to TCP to the tunnel, so there is an end to them.
void LaneSet::fall_back(const std::string& cause) {
  setback_ = {plan_->transport, wire::Obstacle::Side::between, cause, kCheckTheLink};
  plan_->transport == wire::Transport::rdma ? negotiate(true) : use_tunnel();
}

}  // namespace rdcp::engine
