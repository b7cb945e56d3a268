// From the user's command to what each end is told.
#pragma once

#include "rdcp/cli/command.hpp"

namespace rdcp::cli {

// Throws if the command needs what that release lacks.
void require_features(const Command& command, const wire::Hello& hello);

wire::Job job_for(const Command& command, bool sends);

}  // namespace rdcp::cli
