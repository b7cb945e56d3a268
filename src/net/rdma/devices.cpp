#include "devices.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "rdcp/base/address.hpp"
#include "rdcp/base/mapping.hpp"
#include "verbs.hpp"

namespace rdcp::net::rdma {
namespace {

using Context = Handle<ibv_context, ibv_close_device>;
using Kind = wire::Registration::Kind;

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
  port.rdma_port = id->port_num;
  port.iwarp = is_iwarp(id.get());
  port.rdma_mtu = mtu_bytes(attributes.active_mtu);
  return true;
}

// Tries to register file pages with the mappings and access flags that a link uses. A disk file is
// never tried for writing: where the kernel allows that, the NIC's writes escape dirty tracking.
std::vector<wire::Registration> try_file_pages(ibv_context* context) {
  const ProtectionDomain domain(ibv_alloc_pd(context));
  const Fd program(::open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  const Fd on_tmpfs(::memfd_create("rdcp", MFD_CLOEXEC));
  std::vector<wire::Registration> trials;
  const auto attempt = [&](Kind kind, const Fd& file) {
    const bool writes = kind == Kind::tmpfs_destination;
    const Mapping mapping = Mapping::of_file(
        file.get(), {0, kBlockBytes}, writes ? Mapping::Access::write : Mapping::Access::read);
    wire::Registration& trial = trials.emplace_back(wire::Registration{kind});
    try {
      (void)register_memory(domain.get(), mapping.bytes(), writes ? kPeerWrites : kNicReads);
    } catch (const Error& error) {
      trial.refusal = error.cause;
    }
  };
  if (domain && program) attempt(Kind::file_source, program);
  if (domain && on_tmpfs && ::ftruncate(on_tmpfs.get(), kBlockBytes) == 0) {
    attempt(Kind::tmpfs_source, on_tmpfs);
    attempt(Kind::tmpfs_destination, on_tmpfs);
  }
  return trials;
}

}  // namespace

std::string identify_ports(std::vector<wire::Port>& addresses) {
  try {
    const EventChannel channel = open_event_channel();
    bool any = false;
    for (wire::Port& port : addresses) any = identify(channel.get(), port) || any;
    return any ? "" : "has no address that rdma_cm will bind to an RDMA port";
  } catch (const Error& error) {
    return error.message();
  }
}

void examine(wire::Device& device, bool try_registrations) {
  int count = 0;
  const Handle<ibv_device*, ibv_free_device_list> list(ibv_get_device_list(&count));
  const std::span known(list.get(), list ? static_cast<std::size_t>(count) : 0);
  const auto found = std::ranges::find_if(
      known, [&](ibv_device* one) { return ibv_get_device_name(one) == device.name; });
  device.has_provider = found != known.end();
  if (!device.has_provider) return;
  const Context context(ibv_open_device(*found));
  if (!context) return void(device.open_failure = system_error(Status::network, "").cause);

  for (wire::DevicePort& port : device.ports) {
    ibv_port_attr attributes{};
    if (ibv_query_port(context.get(), static_cast<std::uint8_t>(port.number), &attributes) == 0) {
      port.mtu = mtu_bytes(attributes.active_mtu);
    }
  }
  if (try_registrations) device.registrations = try_file_pages(context.get());
}

}  // namespace rdcp::net::rdma
