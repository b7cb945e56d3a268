#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <fstream>

#include "rdcp/base/fd.hpp"
#include "rdcp/base/host.hpp"
#include "rdcp/base/text.hpp"
#include "rdcp/net/paths.hpp"
#include "rdma/devices.hpp"

namespace rdcp::net {
namespace {

std::uint32_t megabits_of(const std::string& interface) {
  int megabits = 0;  // -1, or unreadable, on a virtual interface
  std::ifstream("/sys/class/net/" + interface + "/speed") >> megabits;
  return static_cast<std::uint32_t>(std::max(megabits, 0));
}

std::vector<wire::Port> list_ports() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const Handle<ifaddrs, freeifaddrs> owner(first);
  std::vector<wire::Port> ports;
  for (const ifaddrs* item = first; item != nullptr; item = item->ifa_next) {
    if (item->ifa_addr == nullptr || item->ifa_netmask == nullptr ||
        (item->ifa_flags & IFF_RUNNING) == 0 || ports.size() == wire::kMaxPorts ||
        (item->ifa_addr->sa_family != AF_INET && item->ifa_addr->sa_family != AF_INET6)) {
      continue;
    }
    const Address address(item->ifa_addr);
    if (address.is_loopback() || address.is_link_local()) continue;
    ports.push_back(
        {address.text(), Address(item->ifa_netmask).mask_bits(), megabits_of(item->ifa_name)});
  }
  return ports;
}

}  // namespace

wire::Survey survey(bool with_rdma) {
  wire::Survey found{.ports = list_ports(),
                     .cores = usable_cores(),
                     .lockable_bytes = lockable_bytes(),
                     .network = network_identity()};
  if (with_rdma) found.no_rdma = rdma::identify_ports(found.ports);
  if (with_rdma && !found.no_rdma && found.lockable_bytes < kMinLockableBytes) {
    found.no_rdma = {
        wire::Transport::rdma,
        {},
        fmt::format("may lock only {} of memory, and RDMA needs {}",
                    format_bytes(found.lockable_bytes), format_bytes(kMinLockableBytes)),
        "raise memlock in /etc/security/limits.conf"};
  }
  return found;
}

}  // namespace rdcp::net
