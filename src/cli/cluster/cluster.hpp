// Copies that have a list of hosts. Each shows how it ended, as copy_with_retries() does.
#pragma once

#include "../party.hpp"

namespace rdcp::cli {

Ending broadcast(const Command& command, const Setting& setting);
Ending gather(const Command& command, View& view, Printer& printer, int signal_fd);

// For both. It names the nodes that failed, and shows the summary.
void show_result(const Command& command, State& state, Ending& ending, View& view);

}  // namespace rdcp::cli
