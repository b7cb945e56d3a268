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
    for (; !scouts_.empty(); scouts_.pop_front()) {
      if (std::optional<Negotiated> lanes = use(scouts_.front())) return std::move(*lanes);
    }
    const bool insisted = conversation_.given().options.transport != Transport::automatic;
    const wire::LanePlan plan = insisted ? wire::LanePlan{} : plan_for(Transport::tunnel, false);
    conversation_.say(wire::Choice{plan, {}, obstacles_});
    if (!insisted && conversation_.await<wire::Verdict>().refusal) {
      throw protocol_error("it refused the tunnel");
    }
    return {plan, {}, obstacles_};
  }

 private:
  wire::LanePlan plan_for(Transport transport, bool trusted, Capacity capacity = {}) const {
    return plan_lanes(transport, trusted, conversation_.given().options, conversation_.sender(),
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
    std::optional<Obstacle> obstacle = rails.empty() ? scout.why_none() : propose(scout, lanes);
    if (obstacle) {
      obstacles_.push_back(std::move(*obstacle));
      return std::nullopt;
    }
    lanes.left_out = scout.why_not_more(rails);
    return lanes;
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
    wire::Choice choice{lanes.plan, {}, obstacles_};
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
  wire::Offer offer_;
  std::list<Scout> scouts_;  // the best transport first
  std::vector<Obstacle> obstacles_;
};

}  // namespace

Negotiated connect_lanes(Conversation& conversation) { return Dialler(conversation).run(); }

}  // namespace rdcp::net
