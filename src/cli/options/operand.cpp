#include "rdcp/cli/operand.hpp"

#include <utility>

#include "rdcp/base/error.hpp"

namespace rdcp::cli {
namespace {

constexpr auto kNone = std::string::npos;

Error refusal(const std::string& operand, const char* cause) {
  return Error(Status::usage, "cannot use the operand").on(operand).because(cause);
}

void check_names(const std::string& operand, const Location& location) {
  if (location.host.empty()) {
    throw refusal(operand, "its host is empty")
        .hint("is a shell variable unset? For a local name with a colon, put ./ in front");
  }
  if (location.host.starts_with('-') || location.user.starts_with('-')) {
    throw refusal(operand, "a host or user may not start with a dash");
  }
  if (location.host.find_first_of("[],") != kNone) {
    throw refusal(operand, "lists of hosts are not supported")
        .hint("for a local name with a colon, put ./ in front");
  }
}

}  // namespace

Location parse_location(const std::string& operand) {
  if (operand.empty())
    throw Error(Status::usage, "an operand is empty").hint("is a shell variable unset?");
  if (operand.starts_with("rdcp://") || operand.starts_with("rsync://")) {
    throw refusal(operand, "daemons are not supported")
        .hint("use host:path, which goes through ssh");
  }
  std::size_t colon = operand.find(':');
  if (colon == kNone || operand.find('/') < colon) return {.path = operand};

  Location location;
  const std::size_t start = operand.rfind('@', colon) + 1;  // 0 if there is no user
  if (start > 0) location.user = operand.substr(0, start - 1);
  const std::size_t bracket = operand.find("]:", start);
  if (operand[start] == '[' && bracket < operand.find('/')) {
    location.host = operand.substr(start + 1, bracket - start - 1);
    colon = bracket + 1;
  } else {
    location.host = operand.substr(start, colon - start);
  }
  location.path = operand.substr(colon + 1);
  check_names(operand, location);
  if (location.path.starts_with(':')) {
    throw refusal(operand, "daemons are not supported")
        .hint("use host:path, which goes through ssh");
  }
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
