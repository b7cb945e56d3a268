// The connecting end: tries every path at once, takes the best that works, and fills it with lanes.
#include <fmt/core.h>

#include <algorithm>
#include <list>

#include "conversation.hpp"

namespace rdcp::net {
namespace {

using namespace std::chrono_literals;
using wire::Obstacle;
using wire::Transport;
using Side = Obstacle::Side;

// How long a path may stay silent. That is the cost of a firewall, and allows one lost SYN.
constexpr Duration kSilence = 2s;
// With nothing to fall back on, or once the peer has answered, it pays to wait longer.
constexpr Duration kPatience = 8s;
// A slower path that works is not taken while a better one is this young.
constexpr Duration kHeadStart = 300ms;

class Dialler {
 public:
  explicit Dialler(Conversation& conversation) : conversation_(conversation) {}

  Negotiated run() {
    offer_ = conversation_.await<wire::Offer>();
    if (offer_.doors.size() != conversation_.paths().size()) {
      throw protocol_error("its offer does not match the surveys");
    }
    const bool insisted = conversation_.given().options.transport != Transport::automatic;
    for (std::size_t path = 0; path < offer_.doors.size(); ++path) {
      dial(path, insisted ? kPatience : kSilence);
    }
    for (const Transport transport : {Transport::rdma, Transport::tcp}) {
      if (!conversation_.allows(transport)) continue;
      if (std::optional<Negotiated> lanes = use(transport)) return std::move(*lanes);
      drop(transport);
    }
    const wire::LanePlan plan = insisted ? wire::LanePlan{} : plan_for(Transport::tunnel, false);
    conversation_.say(wire::Choice{plan, {}, obstacles_});
    if (!insisted && conversation_.await<wire::Verdict>().refusal) {
      throw protocol_error("it refused the tunnel");
    }
    return {plan, {}, obstacles_};
  }

 private:
  struct Attempt {
    std::size_t path = 0;
    Time started;
    Duration allowed{};
    std::unique_ptr<Connection> connection;  // null once it has failed
    Obstacle failure;
    // The handshake's second half is one round trip, with no connection to be made.
    std::optional<Time> answered;
    Duration round_trip{};

    void advance() {
      connection->advance();
      if (!answered && connection->handshake().heard_peer()) answered = Clock::now();
      if (answered) round_trip = Clock::now() - *answered;
    }
    bool connected() const { return connection && connection->handshake().done(); }
    bool pending() const { return connection && !connected(); }
    Time deadline() const {
      return started + (connection->handshake().heard_peer() ? kPatience : allowed);
    }
  };

  const Path& path_of(const Attempt& attempt) const { return conversation_.paths()[attempt.path]; }

  wire::LanePlan plan_for(Transport transport, bool gateway, Latency latency = {}) const {
    return plan_lanes(transport, gateway, conversation_.given().options, conversation_.sender(),
                      conversation_.receiver(), latency);
  }

  void dial(std::size_t index, Duration allowed) {
    const auto number = static_cast<std::uint32_t>(++dialled_);
    Attempt& attempt = attempts_.emplace_back(Attempt{index, Clock::now(), allowed});
    const Path& path = path_of(attempt);
    const wire::Offer::Door& door = offer_.doors[index];
    if (door.port == 0) {
      const Side listener = conversation_.given().sends ? Side::receiver : Side::sender;
      attempt.failure = {path.transport, listener, door.problem, {}};
      return;
    }
    try {
      const Handshake handshake = Handshake::connector(conversation_.given().secret, number);
      const Address to = path.dial.with_port(door.port);
      attempt.connection = path.transport == Transport::rdma
                               ? connect_rdma(path.from, to, handshake)
                               : connect_tcp(to, handshake);
    } catch (const Error& error) {
      fail(attempt, error);
    }
  }

  void fail(Attempt& attempt, const Error& error) {
    const Path& path = path_of(attempt);
    const bool rdma = path.transport == Transport::rdma;
    const bool probe_lost =
        rdma && attempt.connection && attempt.connection->handshake().heard_peer();
    attempt.connection.reset();
    if (error.number == ENOMEM || error.number == EMFILE) {
      attempt.failure = conversation_.own_obstacle(path.transport, error);
    } else if (probe_lost) {
      attempt.failure = {
          path.transport, Side::between,
          fmt::format("RDMA to {} connects, but large packets are lost; the RDMA MTU is {} at {} "
                      "and {} at {}",
                      path.dial.text(), path.connector_mtu, path.from.text(), path.listener_mtu,
                      path.dial.text()),
          "set one MTU on both interfaces and on the switches between them"};
    } else {
      attempt.failure = {
          path.transport, Side::between,
          fmt::format("{} to {} port {} failed: {}", rdma ? "RDMA" : "TCP", path.dial.text(),
                      offer_.doors[attempt.path].port, error.cause),
          "check the route and any firewall"};
    }
  }

  // Advances every attempt until `satisfied` holds. That is asked again within a head start.
  void wait_until(const auto& satisfied) {
    for (PollSet set;; conversation_.sleep(set, kHeadStart / 6)) {
      if (const auto frame = conversation_.heard()) throw wire::unexpected(*frame);
      for (Attempt& attempt : attempts_) {
        try {
          if (attempt.pending()) attempt.advance();
          if (attempt.pending() && Clock::now() > attempt.deadline()) {
            throw Error(Status::network, "cannot connect").because("no answer");
          }
        } catch (const Error& error) {
          fail(attempt, error);
        }
      }
      if (satisfied()) return;
      for (const Attempt& attempt : attempts_) {
        if (attempt.pending()) attempt.connection->watch(set);
      }
    }
  }

  // The best attempt that connected. If none did, null, and the obstacle is noted.
  const Attempt* first_to_connect(Transport transport) {
    const Attempt* winner = nullptr;
    wait_until([&] {
      bool waiting = false;
      for (const Attempt& attempt : attempts_) {
        if (path_of(attempt).transport != transport) continue;
        if (attempt.connected()) {
          winner = &attempt;
          return !waiting || Clock::now() > attempt.started + kHeadStart;
        }
        waiting = waiting || attempt.pending();
      }
      return !waiting;
    });
    if (winner == nullptr) obstacles_.push_back(why_none(transport));
    return winner;
  }

  Obstacle why_none(Transport transport) const {
    for (const Attempt& attempt : attempts_) {
      if (path_of(attempt).transport == transport) return attempt.failure;
    }
    if (transport == Transport::tcp) {
      return {transport, Side::between, "the two hosts know no address in common", {}};
    }
    for (const Side side : {Side::sender, Side::receiver}) {
      const auto& survey = side == Side::sender ? conversation_.sender() : conversation_.receiver();
      if (survey.no_rdma) return {transport, side, survey.no_rdma->cause, survey.no_rdma->remedy};
    }
    return {transport, Side::between, "the two hosts' RDMA ports are on different fabrics", {}};
  }

  void drop(Transport transport, const Attempt* except = nullptr) {
    attempts_.remove_if([&](const Attempt& attempt) {
      return path_of(attempt).transport == transport && &attempt != except;
    });
  }

  std::optional<Negotiated> use(Transport transport) {
    const Attempt* first = first_to_connect(transport);
    if (first == nullptr) return std::nullopt;
    const std::size_t path = first->path;
    drop(transport, first);

    const Path& way = path_of(*first);
    Negotiated lanes{
        plan_for(transport, way.gateway, {first->round_trip, way.megabits}), {}, obstacles_};
    for (std::uint32_t lane = 1; lane < lanes.plan.lanes; ++lane) dial(path, kPatience);
    wait_until([&] {
      return std::none_of(attempts_.begin(), attempts_.end(), [&](const Attempt& attempt) {
        return attempt.path == path && attempt.pending();
      });
    });

    std::optional<Obstacle> obstacle = propose(path, lanes);
    if (!obstacle) return lanes;
    obstacles_.push_back(std::move(*obstacle));
    return std::nullopt;
  }

  std::optional<Obstacle> propose(std::size_t path, Negotiated& lanes) {
    wire::Choice choice{lanes.plan, {}, obstacles_};
    for (const Attempt& attempt : attempts_) {
      if (attempt.path != path) continue;
      if (!attempt.connected()) return attempt.failure;
      choice.connections.push_back(attempt.connection->handshake().number());
      try {
        lanes.links.push_back(conversation_.open(*attempt.connection, lanes.plan));
      } catch (const Error& error) {
        return conversation_.own_obstacle(lanes.plan.transport, error);
      }
    }
    conversation_.say(choice);
    return conversation_.await<wire::Verdict>().refusal;
  }

  Conversation& conversation_;
  wire::Offer offer_;
  std::list<Attempt> attempts_;  // in the order of preference
  std::size_t dialled_ = 0;
  std::vector<Obstacle> obstacles_;
};

}  // namespace

Negotiated connect_lanes(Conversation& conversation) { return Dialler(conversation).run(); }

}  // namespace rdcp::net
