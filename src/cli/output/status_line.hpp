// The live line and the closing line.
#pragma once

#include "view.hpp"

namespace rdcp::cli {

// No longer than `width`: a narrow terminal loses the least useful parts, and a wide one gets a
// bar. A width of 0 is for a log.
std::string progress_line(const State& state, double bytes_per_second, std::size_t width);

// Broken between its parts where it would pass `width`, unless that is 0.
std::string closing_line(const State& state, const Display& display, Status status,
                         std::size_t width);

// For --stats.
std::string limit_line(const State& state, const Display& display);
// Whole lines.
std::string speed_report(const State& state);
// The nodes that are furthest behind, and a count of the rest. Empty without a list of hosts.
std::vector<std::string> node_progress_lines(const State& state, std::size_t width);
// For one that is over.
std::string node_line(const NodeState& node, const Display& display);

}  // namespace rdcp::cli
