#pragma once

#include "rdcp/session/job_spec.hpp"

namespace rdcp::cli {

using session::Location;

Error bad_operand(const std::string& operand, const std::string& cause);

// Reads `path`, `[user@]host:path`, `[user@][address]:path` or `rdcp://host[:port]/export/path`.
// The host of the second form may be a list. Throws a usage error.
Location parse_location(const std::string& operand);

// Splits the value of -e into words as rsync does: at spaces, except within single or double
// quotes, inside which a doubled quote stands for one.
std::vector<std::string> split_command(const std::string& command);

}  // namespace rdcp::cli
