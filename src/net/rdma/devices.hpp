// What only libibverbs and rdma_cm can say of this host.
#pragma once

#include "rdcp/wire/inventory.hpp"
#include "rdcp/wire/lanes.hpp"

namespace rdcp::net::rdma {

// Fills in the RDMA fields of each address that an active RDMA port has. If there is none, says
// what stood in the way.
std::string identify_ports(std::vector<wire::Port>& addresses);

// Opens a device that sysfs lists, and fills in what that shows.
void examine(wire::Device& device, bool try_registrations);

}  // namespace rdcp::net::rdma
