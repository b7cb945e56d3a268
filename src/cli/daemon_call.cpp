#include "daemon_call.hpp"

#include "rdcp/config/key_file.hpp"
#include "rdcp/fs/expand.hpp"

namespace rdcp::cli {

launch::DaemonCall call_for(const Location& daemon, const Command& command, int signal_fd) {
  // A shell leaves the ~ in --key-file=~/key.
  const std::string path =
      fs::expand_home(command.key_file.empty() ? "~/.config/rdcp/key" : command.key_file);
  try {
    return {.daemon = {daemon.host, daemon.port},
            .ip_version = command.lanes.ip_version,
            .key = config::read_key_file(path),
            .key_file = path,
            .patience = std::chrono::seconds(command.timeout_seconds),
            .stop_fd = signal_fd};
  } catch (Error& error) {
    if (error.number == ENOENT) {
      error.remedy = "put a copy of a key that rdcpd knows there, or name one with --key-file";
    }
    throw;
  }
}

}  // namespace rdcp::cli
