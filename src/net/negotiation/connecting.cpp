// The connecting end: scouts every transport at once, takes the best that works, and spreads lanes
// over its rails.
#include <algorithm>

#include "rdcp/wire/timing.hpp"
#include "scout.hpp"

namespace rdcp::net {
namespace {

using wire::Obstacle;
using wire::Transport;

// Of all connections on that rail, or on any. Work on other connections can only add to it.
Duration round_trip(const Scout& scout, const Path* rail = nullptr) {
  Duration least = Duration::max();
  for (const Attempt& attempt : scout.attempts()) {
    if (attempt.connected() && (rail == nullptr || rail == &attempt.rail())) {
      least = std::min(least, attempt.round_trip());
    }
  }
  return least;
}

// Unlike a missing device or a limit, these can pass while a copy runs.
bool may_pass(const Obstacle& obstacle) {
  constexpr std::array kCodes{"unreachable", "no_route",       "mtu_mismatch",     "cannot_listen",
                              "port_down",   "interface_down", "no_subnet_manager"};
  return std::count(kCodes.begin(), kCodes.end(), obstacle.code) > 0;
}

class Dialler {
 public:
  explicit Dialler(Conversation& conversation) : conversation_(conversation) {}

  Negotiated run() {
    offer_ = conversation_.await<wire::Offer>();
    if (offer_.doors.size() != conversation_.paths().size()) {
      throw protocol_error("its offer does not match the surveys");
    }
    for (const Transport transport : {Transport::rdma, Transport::tcp}) {
      const std::uint32_t first_number = 1000 * static_cast<std::uint32_t>(transport);
      if (conversation_.allows(transport)) {
        scouts_.emplace_back(conversation_, offer_, transport, first_number);
      }
    }
    if (conversation_.given().scope.probe) return probe();
    for (; !scouts_.empty(); scouts_.pop_front()) {
      if (std::optional<Negotiated> lanes = use(scouts_.front())) return std::move(*lanes);
    }
    const bool insisted = conversation_.given().options.transport != Transport::automatic;
    const wire::LanePlan plan = insisted ? wire::LanePlan{} : plan_for(Transport::tunnel, false);
    conversation_.say(wire::Choice{plan, {}, obstacles_, hope_});
    if (!insisted && conversation_.await<wire::Verdict>().refusal) {
      throw protocol_error("it refused the tunnel");
    }
    return {plan, {}, obstacles_, {}, hope_};
  }

 private:
  // It makes no lanes, and so locks next to no memory beside those that are at work.
  Negotiated probe() {
    wire::Choice found;
    for (; !scouts_.empty() && found.rails == 0; scouts_.pop_front()) {
      const Scout& scout = scouts_.front();
      wait_until(scout, &Scout::settled);
      const Rails rails = scout.rails();
      if (rails.empty()) continue;
      const wire::LanePlan plan = plan_for(rails, is_trusted(scout), round_trip(scout));
      if (plan.chunk_bytes != options_.chunk_bytes) continue;
      found.plan.transport = plan.transport;
      found.rails = std::min(plan.lanes, static_cast<std::uint32_t>(rails.size()));
    }
    scouts_.clear();
    conversation_.say(found);
    return {.plan = found.plan, .rails = found.rails};
  }

  void note_hope(const Obstacle& obstacle) {
    if (!hope_ && may_pass(obstacle)) hope_ = obstacle.transport;
  }

  wire::LanePlan plan_for(Transport transport, bool trusted, Capacity capacity = {}) const {
    return plan_lanes(transport, trusted, options_, conversation_.sender(),
                      conversation_.receiver(), capacity);
  }

  // By the addresses that the connections really have, as the kernel's routes choose TCP's source.
  bool is_trusted(const Scout& scout) const {
    return std::all_of(scout.attempts().begin(), scout.attempts().end(),
                       [&](const Attempt& attempt) {
                         if (!attempt.connected()) return true;
                         const wire::LinkInfo link = attempt.connection().info();
                         return conversation_.trusts(link.address, link.peer_address) &&
                                conversation_.trusts(link.address, attempt.rail().listen.text());
                       });
  }

  wire::LanePlan plan_for(const Rails& rails, bool trusted, Duration latency) const {
    const std::uint64_t megabits = std::min<std::uint64_t>(megabits_of(rails), UINT32_MAX);
    return plan_for(
        rails.front()->transport, trusted,
        {latency, static_cast<std::uint32_t>(megabits), static_cast<std::uint32_t>(rails.size())});
  }

  // Advances every attempt until `scout` passes the test.
  void wait_until(const Scout& scout, bool (Scout::*test)() const) {
    for (PollSet set;; conversation_.sleep(set)) {
      if (const auto frame = conversation_.heard()) throw wire::unexpected(*frame);
      for (Scout& each : scouts_) each.advance();
      if ((scout.*test)()) return;
      for (const Scout& each : scouts_) each.watch(set);
    }
  }

  std::optional<Negotiated> use(Scout& scout) {
    wait_until(scout, &Scout::settled);
    Rails rails = scout.rails();
    scout.keep_only(rails);
    Negotiated lanes{.obstacles = obstacles_};
    if (!rails.empty()) {
      lanes.plan = plan_for(rails, is_trusted(scout), round_trip(scout));
      rails = fill(scout, rails, lanes.plan.lanes);
    }
    std::optional<Obstacle> obstacle;
    if (rails.empty()) {
      obstacle = scout.why_none();
    } else if (conversation_.given().keeps_chunk &&
               lanes.plan.chunk_bytes != options_.chunk_bytes) {
      obstacle = conversation_.own_obstacle(
          lanes.plan.transport,
          Error(Status::network, "cannot lock chunks of the size in use").because(ENOMEM));
    } else {
      lanes.left_out = scout.why_not_more(rails);
      for (const Obstacle& rail : lanes.left_out) note_hope(rail);
      lanes.hope = hope_;
      obstacle = propose(scout, lanes);
    }
    if (!obstacle) return lanes;
    note_hope(*obstacle);
    // The first lanes fix the size of a chunk for all later ones, so it must be one that these can
    // lock.
    if (const Rails all = scout.candidates();
        hope_ == Transport::rdma && options_.chunk_bytes == 0 && !all.empty()) {
      options_.chunk_bytes = plan_for(all, false, {}).chunk_bytes;
    }
    obstacles_.push_back(std::move(*obstacle));
    return std::nullopt;
  }

  // Leaves the scout with a connection for each lane, and returns the rails that took all theirs.
  Rails fill(Scout& scout, Rails rails, std::uint32_t lanes) {
    const Rails shares = share_out(rails, lanes);
    rails.resize(std::min(rails.size(), shares.size()));
    const bool one_by_one = conversation_.given().thorough;
    scout.keep_only(one_by_one ? Rails() : rails);
    for (const Path* rail : std::span(shares).subspan(one_by_one ? 0 : rails.size())) {
      scout.dial(*rail, kPatience);
      if (one_by_one) wait_until(scout, &Scout::idle);
    }
    wait_until(scout, &Scout::idle);
    for (const Attempt& attempt : scout.attempts()) {
      if (attempt.failed()) std::erase(rails, &attempt.rail());
    }
    scout.keep_only(rails);
    return rails;
  }

  std::optional<Obstacle> propose(const Scout& scout, Negotiated& lanes) {
    lanes.plan.lanes = static_cast<std::uint32_t>(scout.attempts().size());
    wire::Choice choice{lanes.plan, {}, obstacles_, hope_};
    for (const Attempt& attempt : scout.attempts()) {
      choice.connections.push_back(attempt.connection().handshake().number());
      try {
        lanes.links.push_back(conversation_.open(attempt.connection(), lanes.plan));
      } catch (const Error& error) {
        return conversation_.own_obstacle(lanes.plan.transport, error);
      }
      lanes.links.back().info.round_trip_microseconds =
          wire::microseconds_in(round_trip(scout, &attempt.rail()));
    }
    conversation_.say(choice);
    return conversation_.await<wire::Verdict>().refusal;
  }

  Conversation& conversation_;
  wire::LaneOptions options_ = conversation_.given().options;
  std::optional<Transport> hope_;
  wire::Offer offer_;
  std::list<Scout> scouts_;  // the best transport first
  std::vector<Obstacle> obstacles_;
};

}  // namespace

Negotiated connect_lanes(Conversation& conversation) { return Dialler(conversation).run(); }

}  // namespace rdcp::net
