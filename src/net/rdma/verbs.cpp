#include "verbs.hpp"

#include <arpa/inet.h>

#include <system_error>

#include "rdcp/net/inventory.hpp"

namespace rdcp::net::rdma {

MemoryRegion register_memory(ibv_pd* domain, ByteSpan memory, unsigned access) {
  const std::uint64_t address = address_of(memory);
  return own<MemoryRegion>(ibv_reg_mr_iova2(domain, memory.data(), memory.size(), address, access),
                           "cannot register memory");
}

wire::PathRecord describe(const ibv_sa_path_rec& path) {
  const auto text_of = [](const ibv_gid& gid) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return std::string(::inet_ntop(AF_INET6, gid.raw, text.data(), text.size()));
  };
  const int megabits = ibv_rate_to_mbps(static_cast<ibv_rate>(path.rate));  // -1 if it is unknown
  return {.gid = text_of(path.sgid),
          .peer_gid = text_of(path.dgid),
          .lid = be16toh(path.slid),
          .peer_lid = be16toh(path.dlid),
          .service_level = path.sl,
          .traffic_class = path.traffic_class,
          .pkey = be16toh(path.pkey),
          .mtu = mtu_bytes(path.mtu),
          .megabits = static_cast<std::uint32_t>(std::max(megabits, 0))};
}

// Every use of RDMA starts here, apart from examining a device.
EventChannel open_event_channel() {
  if (const std::string& failure = rdma_library_failure(); !failure.empty()) {
    throw Error(Status::network, "cannot load the RDMA libraries").because(failure);
  }
  auto channel = own<EventChannel>(rdma_create_event_channel(), "cannot open rdma_cm");
  make_nonblocking(channel->fd);
  return channel;
}

CmId create_id(rdma_event_channel* channel) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) != 0) {
    throw system_error(Status::network, "cannot create an rdma_cm id");
  }
  return CmId(id);
}

std::optional<CmEvent> next_event(rdma_event_channel* channel) {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel, &event) != 0) {
    if (errno == EAGAIN || errno == EINTR) return std::nullopt;
    throw system_error(Status::network, "cannot read an rdma_cm event");
  }
  const Handle<rdma_cm_event, rdma_ack_cm_event> acknowledged(event);
  CmEvent copy{event->event, event->status, event->id, {}};
  if (const auto* data = static_cast<const std::uint8_t*>(event->param.conn.private_data)) {
    copy.private_data.assign(data, data + event->param.conn.private_data_len);
  }
  return copy;
}

std::string describe(const CmEvent& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_ERROR:
      return "the address cannot be resolved on the fabric";
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return "there is no route on the fabric";
    case RDMA_CM_EVENT_UNREACHABLE:
      return "no answer";
    case RDMA_CM_EVENT_REJECTED:
      return "the connection was refused";
    case RDMA_CM_EVENT_DISCONNECTED:
      return "the peer closed it";
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return "the device was removed";
    default:
      // iWARP reports a negative errno.
      return event.status < 0 ? std::generic_category().message(-event.status)
                              : rdma_event_str(event.type);
  }
}

}  // namespace rdcp::net::rdma
