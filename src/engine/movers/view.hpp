#pragma once

#include "../context.hpp"

namespace rdcp::engine {

// Tells the Coordinator what this end of a mover sees at its operands. `paths` runs in the pool.
void send_view(Context& context, std::function<std::vector<std::string>()> paths);

}  // namespace rdcp::engine
