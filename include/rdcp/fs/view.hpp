#pragma once

#include <filesystem>

#include "rdcp/wire/movers.hpp"

namespace rdcp::fs {

// Describes what this host sees at an operand, for comparison with what other hosts see. It writes
// nothing. Throws an Error with the path.
wire::PathView view_of(const std::string& path);

// Returns the mount points at and beneath each of the directories, relative to it. A process that
// is confined to an export gets none.
std::vector<std::pair<std::string, std::filesystem::path>> mount_points_in(
    const std::vector<std::string>& directories);

// Makes NFS look up every component of the path afresh, as another host may just have made one.
void refresh_path(const std::string& path);

}  // namespace rdcp::fs
