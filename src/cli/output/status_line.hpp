// Formats the progress line, the closing line and the other summaries.
#pragma once

#include "view.hpp"

namespace rdcp::cli {

// Returns "1 lane" or "2 lanes".
std::string counted(std::uint64_t count, const char* noun);

// The line is no longer than `width`: a narrow terminal loses the least useful parts, and a wide
// one gets a bar. A width of 0, for a log, means no limit.
std::string progress_line(const State& state, double bytes_per_second, std::size_t width);

// The line wraps between its parts where it would pass `width`, unless that is 0.
std::string closing_line(const State& state, const Command& command, Status status,
                         std::size_t width);

// Returns the "Limited by" line of --stats and --speed-test.
std::string limit_line(const State& state, const Command& command);
// Returns the result of --speed-test, as lines that each end in a newline.
std::string speed_report(const State& state);
// Shows the nodes that are furthest behind, then counts by state. Empty without a list of hosts.
std::vector<std::string> node_progress_lines(const State& state, std::size_t width);
// Returns the line for a node that has finished or failed.
std::string node_line(const NodeState& node, const Command& command);

}  // namespace rdcp::cli
