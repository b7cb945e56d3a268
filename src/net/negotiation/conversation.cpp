#include "conversation.hpp"

namespace rdcp::net {

using wire::Transport;

Conversation::Conversation(const Negotiation& given)
    : given_(given), own_(survey(allows(Transport::rdma))) {
  if (given.meeting.listens) own_.reached_at = given.reached_at;
  own_.requires_encryption = given.site.require_encryption;
  own_.recovers = true;
  own_.max_lanes = given.site.max_lanes;
  own_.cores = std::min(own_.cores, own_.max_lanes);  // for a peer that knows nothing of the cap
  if (const std::uint32_t version = given.options.ip_version; version != 0) {
    const auto is_other = [&](const std::string& address) {
      return (address.find(':') != std::string::npos) != (version == 6);
    };
    std::erase_if(own_.ports, [&](const wire::Port& port) { return is_other(port.address); });
    if (is_other(own_.reached_at)) own_.reached_at.clear();
  }
  say(own_);
  peer_ = await<wire::Survey>();
  if (peer_.ports.size() > wire::kMaxPorts) throw protocol_error("it has over 256 addresses");
  for (const Transport transport : {Transport::rdma, Transport::tcp}) {
    if (!allows(transport)) continue;
    const auto found = given.meeting.listens ? find_paths(transport, peer_, own_, given.meeting)
                                             : find_paths(transport, own_, peer_, given.meeting);
    paths_.insert(paths_.end(), found.begin(), found.end());
  }
}

bool Conversation::allows(Transport transport) const {
  if (transport == Transport::rdma && given_.without_rdma) return false;
  return given_.options.transport == Transport::automatic || given_.options.transport == transport;
}

std::optional<wire::Frame> Conversation::heard() {
  std::optional<std::optional<wire::Frame>> posted = given_.inbox.take();
  if (!posted) return std::nullopt;
  if (!*posted) throw Error(Status::interrupted, "the lanes are no longer needed");
  return std::move(*posted);
}

void Conversation::sleep(PollSet& set, std::optional<Duration> at_most) const {
  given_.inbox.watch(set);
  set.wait(at_most);
}

OpenLink Conversation::open(Connection& connection, const wire::LanePlan& plan) const {
  OpenLink link{nullptr, nullptr, connection.handshake().lane_key(), connection.info()};
  const LinkShape shape{plan.slots, plan.chunk_bytes};
  if (given_.sends) {
    link.sender = connection.into_send_link(shape);
  } else {
    link.receiver = connection.into_receive_link(shape);
  }
  return link;
}

wire::Obstacle Conversation::own_obstacle(Transport transport, const Error& error) const {
  const bool memory = transport == Transport::rdma && error.number == ENOMEM;
  return {transport, own_side(), error.message(),
          memory ? "raise memlock in /etc/security/limits.conf" : ""};
}

Negotiated negotiate(const Negotiation& negotiation) {
  Conversation conversation(negotiation);
  Negotiated lanes =
      negotiation.meeting.listens ? accept_lanes(conversation) : connect_lanes(conversation);
  lanes.peer_recovers = conversation.peer().recovers;
  return lanes;
}

}  // namespace rdcp::net
