#pragma once

#include <string>
#include <vector>

namespace rdcp::cli {

// `path`, `[user@]host:path` or `[user@][address]:path`.
struct Location {
  std::string user;
  std::string host;  // empty if it is local
  std::string path;

  bool remote() const { return !host.empty(); }
};

// Throws a usage error.
Location parse_location(const std::string& operand);

// Splits the value of -e into words as rsync does: at spaces, except within single or double
// quotes, inside which a doubled quote stands for one.
std::vector<std::string> split_command(const std::string& command);

}  // namespace rdcp::cli
