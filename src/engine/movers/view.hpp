#pragma once

#include "../context.hpp"
#include "rdcp/wire/movers.hpp"

namespace rdcp::engine {

// Tells the Coordinator what this end of a mover sees at its operands, and at the paths of `look`.
void send_view(Context& context, wire::Look look = {});

}  // namespace rdcp::engine
