#include "table.hpp"

#include <fmt/format.h>

namespace rdcp::cli {
namespace {

// With the blank line after it, this fits a terminal of 24 lines.
constexpr const char* kFirstScreen = R"(Usage: rdcp [OPTION]... SOURCE... DEST
Copy files as rsync does: locally, or over RDMA or TCP, checking every byte.

  rdcp -a data/ node2:/scratch/data      push the contents of data
  rdcp -a --delete node2:out/ results/   mirror a remote directory here
  tar c . | rdcp - rdcp://dtn1/e/a.tar   send a stream, through rdcpd

Common options
  -a, --archive            copy trees, and keep links, modes, times and owners
  -n, --dry-run            change nothing; with -i or -v, show what would change
  -v, -i                   list what is copied; and say how each differed
  -P                       show progress even when not on a terminal
  -H, -S, -X, -A           keep hard links, holes, extended attributes, ACLs
      --exclude=PATTERN    leave out what matches (also --include, --files-from)
      --delete             delete from DEST what the source does not have
      --remove-source-files  move: remove each source once its copy is durable
      --verify             read both copies back, and compare their SHA-256
      --bwlimit=RATE       limit the total rate, as in 100M
  -e, --rsh=COMMAND        the remote shell, as in -e 'ssh -p 2222'
      --json               print JSON Lines in place of text

All the options follow. The manual is rdcp(1).
)";

}  // namespace

void OptionGroup::add_switch(char letter, const std::string& name, const std::string& help,
                             const std::function<void(ParsedCommand&, bool)>& set) {
  options.push_back(
      {letter, name, "", help, [=](ParsedCommand& parsed, Value) { set(parsed, true); }});
  const auto off = [=](ParsedCommand& parsed, Value) { set(parsed, false); };
  if (!name.empty()) options.push_back({0, "no-" + name, "", "", off});
  if (letter != 0) options.push_back({0, std::string("no-") + letter, "", "", off});
}

void OptionGroup::add_switch(char letter, const std::string& name, const std::string& help,
                             bool wire::CopyOptions::*field) {
  add_switch(letter, name, help, [=](ParsedCommand& parsed, bool on) { parsed.copy.*field = on; });
}

const std::vector<OptionGroup>& option_groups() {
  static const std::vector<OptionGroup> groups = [] {
    std::vector<OptionGroup> all = copy_options();
    for (OptionGroup& group : running_options()) all.push_back(std::move(group));
    return all;
  }();
  return groups;
}

std::string help_text() {
  constexpr std::size_t kColumn = 27;
  std::string text = kFirstScreen;
  for (const OptionGroup& group : option_groups()) {
    text += '\n' + group.title + '\n';
    for (const Option& option : group.options) {
      if (option.help.empty()) continue;
      std::string usage = option.letter != 0 ? std::string("  -") + option.letter : "    ";
      if (!option.name.empty()) usage += (option.letter != 0 ? ", --" : "  --") + option.name;
      if (!option.value.empty()) usage += '=' + option.value;
      if (usage.size() >= kColumn) text += std::exchange(usage, "") + '\n';
      text += fmt::format("{:{}}{}\n", usage, kColumn, option.help);
    }
  }
  return text;
}

}  // namespace rdcp::cli
