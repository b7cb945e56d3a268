// Puts what the ends say of their lanes into the user's terms.
#pragma once

#include "rdcp/cli/command.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::cli {

// "node7 may lock only 64 KiB of memory, and RDMA needs 1 MiB".
std::string sentence_of(const wire::Obstacle& obstacle, const Command& command);
// Those as the cause, with their remedies.
Error explain_obstacles(Error error, const std::vector<wire::Obstacle>& obstacles,
                        const Command& command);

// Why the lanes are on a lesser transport. `tunnel` is what encrypts the tunnel.
Error explain_fallback(const wire::LanesUp& lanes, const char* tunnel, const Command& command);
Error explain_failure(wire::Failure failure, const Command& command);

// Some are left out, and not just the far host's beyond those that --rdma-device asked for.
bool misses_rails(const wire::LanesUp& lanes, const Command& command);
// One line, however many there are.
Error explain_left_out(const std::vector<wire::Obstacle>& ports, const Command& command);

// A notice for each option that the lanes could not honour.
std::vector<Error> explain_shortfalls(const wire::LanesUp& lanes, const Command& command);

}  // namespace rdcp::cli
