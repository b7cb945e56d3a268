// --movers, --source-movers and --dest-movers.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <fstream>

#include "rdcp/base/host_list.hpp"
#include "rdcp/launch/slurm.hpp"
#include "table.hpp"

namespace rdcp::cli {
namespace {

// PBS lists a job's hosts in a file, each on as many lines as the job has processes there.
std::set<std::string> hosts_of_pbs_job() {
  const char* path = std::getenv("PBS_NODEFILE");
  if (path == nullptr) return {};
  std::ifstream file(path);
  std::set<std::string> hosts;
  for (std::string host; file >> host;) hosts.insert(host);
  if (!file.eof() || file.bad())
    throw bad_value(fmt::format("PBS_NODEFILE={} cannot be read", path));
  return hosts;
}

std::string hosts_of_job() {
  std::set<std::string> hosts = launch::nodes_of_job();
  if (hosts.empty()) hosts = hosts_of_pbs_job();
  if (hosts.empty()) throw bad_value("this is not part of a Slurm or PBS job, so name the hosts");
  return fmt::format("{}", fmt::join(hosts, ","));
}

// The operand's host only says that the path is remote, as the movers take its place.
void check_side(ParsedCommand& parsed, const Location& movers, const Location& operand,
                const char* option) {
  if (movers.hosts.empty() || !operand.remote()) return;
  refuse_if(operand.by_daemon(), "rdcp://", option, "movers are started by ssh or srun");
  if (std::ranges::count(movers.hosts, operand.host) == 0) {
    parsed.ignore("the host " + operand.host,
                  "the movers are used in its place, and it is not one of them");
  }
}

}  // namespace

void add_movers(Location& movers, Value text) {
  const std::size_t start = text.rfind('@') + 1;  // 0 if there is no user
  const std::string user = start > 0 ? parse_location(text.substr(0, start) + "host:").user : "";
  if (user.find(',') != std::string::npos || (!movers.hosts.empty() && user != movers.user)) {
    throw bad_value("one user@ in front of the list must serve for all its hosts");
  }
  const std::string list = text.substr(start);
  movers.user = user;
  for (std::string& host : expand_hosts(list == "auto" ? hosts_of_job() : list)) {
    if (std::ranges::count(movers.hosts, host) == 0) movers.hosts.push_back(std::move(host));
  }
  if (movers.hosts.size() > kMaxHosts)
    throw bad_value(fmt::format("there may be {} hosts at most", kMaxHosts));
}

void resolve_movers(ParsedCommand& parsed) {
  session::Movers& movers = parsed.movers;
  movers.copy_locally = parsed.has("movers");
  refuse_if(movers.copy_locally && (parsed.has("source-movers") || parsed.has("dest-movers")),
            "--movers", "--source-movers or --dest-movers",
            "--movers is for hosts that mount both sides, and those are for hosts that mount one");
  refuse_if(parsed.from_stdin || parsed.to_stdout, "a pipe", "movers",
            "a stream has one reader and one writer");
  refuse_if(!parsed.source.hosts.empty() || parsed.broadcasts() || parsed.gather,
            "a broadcast or a gather", "movers", "movers make one copy of one source");
  refuse_if(movers.copy_locally && (parsed.source.remote() || parsed.destination.remote()),
            "a host in an operand", "--movers", "both paths are as the movers see them",
            "--source-movers and --dest-movers copy between two sets of hosts");
  check_side(parsed, movers.source, parsed.source, "--source-movers");
  check_side(parsed, movers.destination, parsed.destination, "--dest-movers");
  parsed.copy.movers = static_cast<std::uint32_t>(
      std::max(movers.source.hosts.size(), movers.destination.hosts.size()));

  std::error_code removed;
  movers.working_directory = std::filesystem::current_path(removed);
  if (removed)
    throw Error(Status::selection, "cannot find the working directory").because(removed.value());
}

}  // namespace rdcp::cli
