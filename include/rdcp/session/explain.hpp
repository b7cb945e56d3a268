// Puts what the ends say of their lanes into the user's terms.
#pragma once

#include "rdcp/session/briefing.hpp"

namespace rdcp::session {

// An example: "node7 may lock only 64 KiB of memory, and RDMA needs 1 MiB".
std::string sentence_of(const wire::Obstacle& obstacle, const Route& route);

// Says why the lanes are on a lesser transport. `tunnel` is what encrypts the tunnel.
Error explain_fallback(const wire::LanesUp& lanes, const char* tunnel, const Route& route);

Error explain_failure(wire::Failure failure, const wire::LaneOptions& asked, const Route& route);

// One notice for all the rails that are left out. There is none if those are only the far host's,
// beyond what --rdma-device asked for.
std::optional<Error> explain_left_out(const wire::LanesUp& lanes, const wire::LaneOptions& asked,
                                      const Route& route);

// A notice for each option that the lanes could not honour.
std::vector<Error> explain_shortfalls(const wire::LanesUp& lanes, const wire::LaneOptions& asked);

}  // namespace rdcp::session
