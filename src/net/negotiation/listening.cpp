// The listening end: opens a door on each path, lets in whoever holds the secret, and keeps the
// connections that the other end chooses.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "conversation.hpp"

namespace rdcp::net {
namespace {

using wire::Transport;

// Past this the oldest silent connection makes way, so strangers cannot keep a lane out.
constexpr std::size_t kMaxUnproven = std::size_t{2} * wire::kMaxLanes;
// The other end's lanes, and the connections with which it scouted.
constexpr std::size_t kMaxGuests = 2 * kMaxUnproven;

class Doorman {
 public:
  explicit Doorman(Conversation& conversation) : conversation_(conversation) {}

  Negotiated run() {
    open_doors();
    for (PollSet set;; conversation_.sleep(set)) {
      // A Choice is read first: every connection that it names has then got through already.
      const std::optional<wire::Frame> frame = conversation_.heard();
      admit();
      if (frame) {
        if (auto lanes = judge(wire::decode<wire::Choice>(*frame))) return std::move(*lanes);
      }
      for (const Door& door : doors_) door.listener->watch(set);
      for (const Guest& guest : guests_) guest.connection->watch(set);
    }
  }

 private:
  struct Door {
    Transport transport;
    Address address;
    bool takes_tcp_port = false;
    std::unique_ptr<Listener> listener;
  };
  struct Guest {
    Transport transport;
    std::unique_ptr<Connection> connection;

    bool proven() const { return connection->handshake().done(); }
  };

  void open_doors() {
    wire::Offer offer;
    for (const Path& path : conversation_.paths()) {
      try {
        offer.doors.push_back({door_for(path).listener->port(), {}});
      } catch (const Error& error) {
        offer.doors.push_back({0, error.message()});
      }
    }
    conversation_.say(offer);
  }

  // Several addresses outside NAT may lead to one.
  const Door& door_for(const Path& path) {
    for (const Door& door : doors_) {
      if (door.transport == path.transport && door.address == path.listen) return door;
    }
    return doors_.emplace_back(Door{path.transport, path.listen, path.far.iwarp, listen(path)});
  }

  // Transfers start at different places in the range. Each holds its port only until its lanes are
  // up, so a range that is full is worth a short wait.
  std::unique_ptr<Listener> listen(const Path& path) const {
    using namespace std::chrono_literals;
    const auto listen_on = path.transport == Transport::rdma ? listen_rdma : listen_tcp;
    const wire::PortRange range = allowed_ports();
    const unsigned count = range.high - range.low + 1U;
    const auto first = static_cast<unsigned>(::getpid());
    const bool held_here =
        count == 1 && std::any_of(doors_.begin(), doors_.end(), [&](const Door& door) {
          return door.takes_tcp_port && door.address == path.listen;
        });
    const Time deadline = started_ + (range.low == 0 || held_here ? 0s : 3s);
    for (unsigned tried = 0;;) {
      try {
        const auto port = static_cast<std::uint16_t>(range.low + (first + tried) % count);
        return listen_on(path.listen.with_port(port), conversation_.given().secret,
                         conversation_.service());
      } catch (const Error& error) {
        if (error.number != EADDRINUSE || range.low == 0) throw;
      }
      if (++tried % count != 0) continue;
      if (Clock::now() > deadline) break;
      std::this_thread::sleep_for(20ms);
    }
    const bool asked = conversation_.given().options.selection.ports.low != 0;
    throw Error(Status::network,
                fmt::format("has no free port from {} to {}, {}", range.low, range.high,
                            asked ? "the --port-range" : "its port_range"));
  }

  // The user may narrow the site's range.
  wire::PortRange allowed_ports() const {
    const wire::PortRange site = conversation_.given().site.ports;
    const wire::PortRange asked = conversation_.given().options.selection.ports;
    if (site.low == 0 || asked.low == 0) return site.low == 0 ? asked : site;
    const wire::PortRange both{std::max(site.low, asked.low), std::min(site.high, asked.high)};
    if (both.low <= both.high) return both;
    throw Error(Status::network,
                fmt::format("allows only the ports from {} to {}, and none of the --port-range",
                            site.low, site.high));
  }

  void admit() {
    for (const Door& door : doors_) {
      try {
        if (auto connection = door.listener->accept()) {
          guests_.push_back({door.transport, std::move(connection)});
        }
      } catch (const Error& error) {
        // All that the other end sees of this is a refusal.
        own_trouble_ = conversation_.own_obstacle(door.transport, error);
      }
    }
    std::erase_if(guests_, [](const Guest& guest) {
      try {
        guest.connection->advance();
        return false;
      } catch (const Error&) {
        return true;
      }
    });
    const auto silent = [](const Guest& guest) {
      return !guest.connection->handshake().heard_peer();
    };
    if (guests_.size() > kMaxGuests ||
        std::cmp_greater(std::count_if(guests_.begin(), guests_.end(), silent), kMaxUnproven)) {
      const auto oldest = std::find_if(guests_.begin(), guests_.end(), silent);
      guests_.erase(oldest != guests_.end() ? oldest : guests_.begin());
    }
  }

  std::optional<Negotiated> judge(wire::Choice choice) {
    Negotiated lanes{choice.plan, {}, std::move(choice.obstacles), {}, choice.hope, choice.rails};
    for (wire::Obstacle& obstacle : lanes.obstacles) {
      if (own_trouble_ && own_trouble_->transport == obstacle.transport) obstacle = *own_trouble_;
    }
    if (choice.plan.lanes == 0) return lanes;
    if (conversation_.given().scope.probe) throw protocol_error("it proposes lanes in a probe");
    check_plan(choice.plan, conversation_.given().options);
    const bool tunnel = choice.plan.transport == Transport::tunnel;
    if (choice.connections.size() != (tunnel ? 0 : choice.plan.lanes) ||
        (tunnel && choice.plan.lanes != 1)) {
      throw protocol_error("its choice of connections does not match its plan");
    }

    wire::Verdict verdict;
    try {
      std::vector<Guest> chosen;
      for (const std::uint32_t number : choice.connections) chosen.push_back(take(number, choice));
      check_site_allows(choice.plan, chosen);
      // The others of this kind hold locked memory that the chosen need.
      std::erase_if(guests_,
                    [&](const Guest& guest) { return guest.transport == choice.plan.transport; });
      for (const Guest& guest : chosen) {
        lanes.links.push_back(conversation_.open(*guest.connection, choice.plan));
      }
    } catch (const Error& error) {
      verdict.refusal = conversation_.own_obstacle(choice.plan.transport, error);
    }
    conversation_.say(verdict);
    if (verdict.refusal) return std::nullopt;
    return lanes;
  }

  // An honest peer has read these rules in the Survey, but the site does not count on that.
  void check_site_allows(const wire::LanePlan& plan, const std::vector<Guest>& chosen) const {
    const config::Site& site = conversation_.given().site;
    const bool must_trust = plan.seal != wire::Seal::aes_gcm &&
                            conversation_.given().options.encrypt != wire::When::never;
    for (const Guest& guest : chosen) {
      const wire::LinkInfo link = guest.connection->info();
      if (!must_trust || conversation_.trusts(link.address, link.peer_address)) continue;
      throw Error(Status::network, "does not trust the path from " + link.peer_address)
          .hint("give --encrypt=always");
    }
    if (plan.lanes > site.max_lanes) {
      throw Error(Status::network, fmt::format("allows no more than --lanes={}", site.max_lanes));
    }
  }

  Guest take(std::uint32_t number, const wire::Choice& choice) {
    const auto found = std::find_if(guests_.begin(), guests_.end(), [&](const Guest& guest) {
      return guest.proven() && guest.transport == choice.plan.transport &&
             guest.connection->handshake().number() == number;
    });
    if (found == guests_.end()) throw Error(Status::network, "lost a lane as soon as it was made");
    Guest guest = std::move(*found);
    guests_.erase(found);
    return guest;
  }

  Conversation& conversation_;
  const Time started_ = Clock::now();
  std::vector<Door> doors_;
  std::vector<Guest> guests_;
  std::optional<wire::Obstacle> own_trouble_;
};

}  // namespace

Negotiated accept_lanes(Conversation& conversation) { return Doorman(conversation).run(); }

}  // namespace rdcp::net
