#include "devices.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "rdcp/net/address.hpp"
#include "verbs.hpp"

namespace rdcp::net::rdma {
namespace {

wire::Obstacle obstacle(std::string cause, std::string remedy) {
  return {wire::Transport::rdma, {}, std::move(cause), std::move(remedy)};
}

// The kernel's first device, whether or not libibverbs can use it.
std::string kernel_device() {
  std::error_code none;
  const std::filesystem::directory_iterator devices("/sys/class/infiniband", none);
  return devices == end(devices) ? "" : devices->path().filename().string();
}

// Binding makes rdma_cm say which device and port, if any, an address belongs to.
bool identify(rdma_event_channel* channel, wire::Port& port) {
  std::optional<Address> address = Address::parse(port.address);
  const CmId id = create_id(channel);
  ibv_port_attr attributes{};
  if (!address || rdma_bind_addr(id.get(), address->get()) != 0 || id->verbs == nullptr ||
      ibv_query_port(id->verbs, id->port_num, &attributes) != 0 ||
      attributes.state != IBV_PORT_ACTIVE) {
    return false;
  }
  port.rdma_device = ibv_get_device_name(id->verbs->device);
  port.iwarp = is_iwarp(id.get());
  port.rdma_mtu = 128U << attributes.active_mtu;
  return true;
}

bool has_active_port(ibv_context* context) {
  ibv_device_attr device{};
  if (ibv_query_device(context, &device) != 0) return false;
  for (unsigned port = 1; port <= device.phys_port_cnt; ++port) {
    ibv_port_attr attributes{};
    if (ibv_query_port(context, static_cast<std::uint8_t>(port), &attributes) == 0 &&
        attributes.state == IBV_PORT_ACTIVE) {
      return true;
    }
  }
  return false;
}

// Names the fault of the device that comes nearest to working.
wire::Obstacle diagnose(const std::string& listed, const std::optional<Error>& cm_failure) {
  int count = 0;
  const Handle<ibv_device*, ibv_free_device_list> devices(ibv_get_device_list(&count));
  std::optional<wire::Obstacle> down;
  wire::Obstacle unusable =
      obstacle(fmt::format("has the RDMA device {}, but libibverbs cannot use it", listed),
               "install its provider (ibverbs-providers), and check that /dev/infiniband is there");
  for (ibv_device* device : std::span(devices.get(), devices ? static_cast<size_t>(count) : 0)) {
    const std::string name = ibv_get_device_name(device);
    const Handle<ibv_context, ibv_close_device> context(ibv_open_device(device));
    if (!context) {
      const Error error = system_error(Status::network, "");
      unusable = obstacle(fmt::format("cannot open the RDMA device {}: {}", name, error.cause),
                          "check the permissions in /dev/infiniband");
    } else if (!has_active_port(context.get())) {
      down = obstacle(fmt::format("has the RDMA device {}, but its port is down", name),
                      "check the cable, the interface and, on InfiniBand, the subnet manager");
    } else if (cm_failure) {
      return obstacle(cm_failure->message(),
                      "load the rdma_ucm module, and check the permissions in /dev/infiniband");
    } else {
      return obstacle(fmt::format("has the RDMA device {}, but no IP address on it", name),
                      "give its network interface one; InfiniBand needs IPoIB");
    }
  }
  return down.value_or(unusable);
}

}  // namespace

std::optional<wire::Obstacle> identify_ports(std::vector<wire::Port>& ports) {
  const std::string listed = kernel_device();
  if (listed.empty()) return obstacle("has no RDMA device", "");
  try {
    const EventChannel channel = open_event_channel();
    bool any = false;
    for (wire::Port& port : ports) any = identify(channel.get(), port) || any;
    return any ? std::nullopt : std::optional(diagnose(listed, std::nullopt));
  } catch (const Error& error) {
    return diagnose(listed, error);
  }
}

}  // namespace rdcp::net::rdma
