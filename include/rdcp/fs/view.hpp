#pragma once

#include "rdcp/wire/movers.hpp"

namespace rdcp::fs {

// Describes what this host sees at an operand, for comparison with what other hosts see. It writes
// nothing. Throws an Error with the path.
wire::PathView view_of(const std::string& path);

// Makes NFS look up every component of the path afresh, as another host may just have made one.
void refresh_path(const std::string& path);

}  // namespace rdcp::fs
