// Lists of hosts as Slurm writes them: "node[01-03,07],gpu[1-2]-ib".
#pragma once

#include <string>
#include <vector>

namespace rdcp {

constexpr std::size_t kMaxHosts = 8192;

// Returns each host once, in order. An IPv6 address is an item in brackets. Every name is safe as a
// word of a command and as the name of a directory. Throws a bad_value() if the list is malformed
// or has more than `most` names.
std::vector<std::string> expand_hosts(std::string_view list, std::size_t most = kMaxHosts);

// The inverse of expand_hosts(). Consecutive numbers at the ends of names become ranges.
std::string fold_hosts(const std::vector<std::string>& hosts);

}  // namespace rdcp
