#pragma once

#include "rdcp/cli/command.hpp"
#include "rdcp/launch/daemon.hpp"

namespace rdcp::cli {

// Reads the user's key, for an operand that starts with rdcp://.
launch::DaemonCall call_for(const Location& daemon, const Command& command, int signal_fd);

}  // namespace rdcp::cli
