#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rdcp::daemon {

// rdcpd's command line.
struct Options {
  enum class Task : std::uint8_t { serve, check, new_key, help, version };
  Task task = Task::serve;

  std::string config = "/etc/rdcp/rdcpd.toml";  // not read if there are `exports`
  std::vector<std::string> exports;             // each NAME=DIR
  std::string key_file;                         // to serve those with, or to create
  bool writable = false;
  std::string user;
  std::vector<std::string> listen;
};

// Throws a usage error.
Options parse_options(const std::vector<std::string>& arguments);

const char* help_text();

}  // namespace rdcp::daemon
