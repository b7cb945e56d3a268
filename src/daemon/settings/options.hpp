#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rdcp::daemon {

// rdcpd's command line.
struct Options {
  struct Export {
    std::string name;
    std::string path;

    std::string option() const { return "--export=" + name + '=' + path; }
  };

  enum class Task : std::uint8_t { serve, check, new_key, help, version };
  Task task = Task::serve;

  std::string config = "/etc/rdcp/rdcpd.toml";  // not read if there are `exports`
  std::vector<Export> exports;
  std::string key_file;  // the key for `exports`, or the file that --new-key creates
  bool writable = false;
  std::string user;
  std::vector<std::string> listen;
};

// Throws a usage error.
Options parse_options(const std::vector<std::string>& arguments);

const char* help_text();

}  // namespace rdcp::daemon
