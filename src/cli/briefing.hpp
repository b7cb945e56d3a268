// From the user's command to what each end is told.
#pragma once

#include "rdcp/cli/command.hpp"

namespace rdcp::cli {

wire::Job job_for(const Command& command, bool sends);
// For a Meeting. Empty for a name, which only ssh may know.
std::string address_if_dialable(const std::string& host);

}  // namespace rdcp::cli
