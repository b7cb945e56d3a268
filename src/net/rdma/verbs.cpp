#include "verbs.hpp"

#include <system_error>

namespace rdcp::net::rdma {

EventChannel open_event_channel() {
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
