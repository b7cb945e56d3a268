#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rdcp::cli {

// `path`, `[user@]host:path`, `[user@][address]:path` or `rdcp://host[:port]/export/path`. The
// host of the second may be a list.
struct Location {
  std::string user;
  std::string host;  // empty if it is local
  std::string path;
  std::uint16_t port = 0;          // rdcpd's; 0 unless it is reached that way
  std::string export_name;         // empty where the exports are to be listed
  std::vector<std::string> hosts;  // if `host` is a list

  Location on(const std::string& one) const { return {user, one, path}; }
  bool remote() const { return !host.empty(); }
  bool by_daemon() const { return port != 0; }
  bool shares_end_with(const Location& other) const {
    return user == other.user && host == other.host && port == other.port &&
           export_name == other.export_name;
  }
};

// Throws a usage error.
Location parse_location(const std::string& operand);

// Splits the value of -e into words as rsync does: at spaces, except within single or double
// quotes, inside which a doubled quote stands for one.
std::vector<std::string> split_command(const std::string& command);

}  // namespace rdcp::cli
