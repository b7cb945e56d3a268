// Turns the user's lists of movers into pairs of a sender and a receiver.
#pragma once

#include "rdcp/session/topology.hpp"

namespace rdcp::session {

Layout pair_movers(const JobSpec& spec);

// Tells a mover how to read the operands, which the user may have given as local paths.
void explain_operands(const JobSpec& spec, wire::Job& job);

}  // namespace rdcp::session
