// The listening end: opens a door on each path, lets in whoever holds the secret, and keeps the
// connections that the other end chooses.
#include <algorithm>

#include "conversation.hpp"

namespace rdcp::net {
namespace {

using wire::Transport;

// Past this the oldest silent connection makes way, so strangers cannot keep a lane out.
constexpr std::size_t kMaxUnproven = std::size_t{2} * wire::kMaxLanes;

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
        const auto listen = path.transport == Transport::rdma ? listen_rdma : listen_tcp;
        doors_.push_back({path.transport, listen(path.listen, conversation_.given().secret)});
        offer.doors.push_back({doors_.back().listener->port(), {}});
      } catch (const Error& error) {
        offer.doors.push_back({0, error.message()});
      }
    }
    conversation_.say(offer);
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
    if (guests_.size() > kMaxUnproven) {
      const auto oldest = std::find_if(guests_.begin(), guests_.end(), silent);
      guests_.erase(oldest != guests_.end() ? oldest : guests_.begin());
    }
  }

  std::optional<Negotiated> judge(wire::Choice choice) {
    Negotiated lanes{choice.plan, {}, std::move(choice.obstacles)};
    for (wire::Obstacle& obstacle : lanes.obstacles) {
      if (own_trouble_ && own_trouble_->transport == obstacle.transport) obstacle = *own_trouble_;
    }
    if (choice.plan.lanes == 0) return lanes;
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
  std::vector<Door> doors_;
  std::vector<Guest> guests_;
  std::optional<wire::Obstacle> own_trouble_;
};

}  // namespace

Negotiated accept_lanes(Conversation& conversation) { return Doorman(conversation).run(); }

}  // namespace rdcp::net
