#include "rdcp/cli/operand.hpp"

#include <utility>

#include "rdcp/base/error.hpp"
#include "rdcp/base/host_list.hpp"
#include "rdcp/net/endpoint.hpp"
#include "rdcp/wire/daemon.hpp"

namespace rdcp::cli {
namespace {

constexpr auto kNone = std::string::npos;
constexpr std::string_view kScheme = "rdcp://";

void check_names(const std::string& operand, const Location& location) {
  if (location.host.empty()) {
    throw bad_operand(operand, "its host is empty")
        .hint("is a shell variable unset? For a local name with a colon, put ./ in front");
  }
  if (location.host.starts_with('-') || location.user.starts_with('-')) {
    throw bad_operand(operand, "a host or user may not start with a dash");
  }
}

// Parses an rdcp:// operand. Unlike a URL, it has no percent-encoding.
Location parse_daemon_location(const std::string& operand, std::string_view rest) {
  const auto take_part = [&] {
    std::string part(rest.substr(0, rest.find('/')));
    rest.remove_prefix(std::min(rest.find_first_not_of('/', part.size()), rest.size()));
    return part;
  };
  const std::string authority = take_part();
  if (authority.find('@') != kNone) {
    throw bad_operand(operand, "rdcpd takes no user name").hint("the key decides who you are");
  }
  net::Endpoint daemon;
  try {
    daemon = net::Endpoint::parse(authority, wire::kDaemonPort);
  } catch (const Error& error) {
    throw bad_operand(operand, error.cause);
  }
  if (daemon.port == 0) throw bad_operand(operand, "its port is 0");
  // If an unset variable left the export empty, the first directory would be taken for the export.
  if (operand.find(authority + "//") == kScheme.size()) {
    throw bad_operand(operand, "its export is empty").hint("is a shell variable unset?");
  }
  Location location{.host = daemon.host, .port = daemon.port, .export_name = take_part()};
  location.path = rest.empty() ? "." : rest;
  check_names(operand, location);
  if (location.host.find_first_of("[],") != kNone) {
    throw bad_operand(operand, "rdcpd takes no list of hosts")
        .hint("use node[1-4]:path, by ssh or srun");
  }
  return location;
}

// Finds the first colon outside brackets, or the very first colon if the brackets do not pair up.
std::size_t end_of_hosts(const std::string& operand, std::size_t start) {
  bool inside = false;
  for (std::size_t at = start; at < operand.size() && operand[at] != '/'; ++at) {
    if (operand[at] == ':' && !inside) return at;
    if (operand[at] == '[' || operand[at] == ']') inside = operand[at] == '[';
  }
  return operand.find(':', start);
}

void read_hosts(Location& location) {
  std::string& host = location.host;
  if (host.find_first_of("[],") == kNone) return;
  if (host.starts_with('[') && host.ends_with(']') &&
      host.find_first_of("[],", 1) == host.size() - 1) {
    host = host.substr(1, host.size() - 2);
    return;
  }
  try {
    location.hosts = expand_hosts(host);
  } catch (const Error& error) {
    constexpr std::size_t kMostShown = 200;
    throw Error(Status::usage, "cannot use the list of hosts")
        .on(host.size() > kMostShown ? host.substr(0, kMostShown) + "..." : host)
        .because(error.cause)
        .hint("a list is like node[01-16,20],gpu1; for a local name with a colon, put ./ in front");
  }
}

Error no_rsync_daemon(const std::string& operand) {
  return bad_operand(operand, "rsync's daemon is not supported")
      .hint("use rdcp://host/export/path for rdcpd, or host:path for ssh");
}

}  // namespace

Error bad_operand(const std::string& operand, const std::string& cause) {
  return Error(Status::usage, "cannot use the operand").on(operand).because(cause);
}

Location parse_location(const std::string& operand) {
  if (operand.empty())
    throw Error(Status::usage, "an operand is empty").hint("is a shell variable unset?");
  if (operand.starts_with(kScheme)) {
    return parse_daemon_location(operand, std::string_view(operand).substr(kScheme.size()));
  }
  if (operand.starts_with("rsync://")) throw no_rsync_daemon(operand);
  std::size_t colon = operand.find(':');
  if (colon == kNone || operand.find('/') < colon) return {.path = operand};

  Location location;
  const std::size_t start = operand.rfind('@', colon) + 1;  // 0 if there is no user
  if (start > 0) location.user = operand.substr(0, start - 1);
  colon = end_of_hosts(operand, start);
  location.host = operand.substr(start, colon - start);
  read_hosts(location);
  location.path = operand.substr(colon + 1);
  check_names(operand, location);
  if (location.path.starts_with(':')) throw no_rsync_daemon(operand);
  if (location.path.empty()) location.path = ".";
  return location;
}

std::vector<std::string> split_command(const std::string& command) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t at = 0; at < command.size(); ++at) {
    const char letter = command[at];
    if (quote == 0 && letter == ' ') {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (quote != letter) {
      words.back() += letter;
    } else if (command[at + 1] == letter) {
      words.back() += command[++at];
    } else {
      quote = 0;
    }
  }
  if (quote != 0 || words.empty()) {
    throw Error(Status::usage, "cannot use the remote shell")
        .on(command)
        .because(quote != 0 ? "a quote is not closed" : "it is empty");
  }
  return words;
}

}  // namespace rdcp::cli
