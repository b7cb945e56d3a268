#pragma once

#include "rdcp/wire/lanes.hpp"

namespace rdcp::net::rdma {

// Fills in the RDMA fields of each port that is an active RDMA port's address. If none is, says
// why.
std::optional<wire::Obstacle> identify_ports(std::vector<wire::Port>& ports);

}  // namespace rdcp::net::rdma
