#include "rdcp/cli/command.hpp"

#include <fmt/core.h>

// Names may hold commas, and std::regex is slow to start and recurses on long arguments.
#define CXXOPTS_VECTOR_DELIMITER '\0'
#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>
#include <map>

#include "option_table.hpp"
#include "rdcp/base/error.hpp"

namespace rdcp::cli {
namespace {

constexpr const char* kSeeHelp = "rdcp --help lists the options";

// By each way to write an option: "-e" and "--rsh".
using Spellings = std::map<std::string, const Option*>;

Spellings all_spellings() {
  Spellings spellings;
  for (const OptionGroup& group : option_groups()) {
    for (const Option& option : group.options) {
      if (option.letter != 0) spellings[std::string{'-', option.letter}] = &option;
      if (!option.name.empty()) spellings["--" + option.name] = &option;
    }
  }
  return spellings;
}

const Option& find_option(const Spellings& spellings, const std::string& spelling) {
  if (const auto found = spellings.find(spelling); found != spellings.end()) return *found->second;
  throw Error(Status::usage, "unsupported option " + spelling)
      .hint(spelling == "--rsync-path" ? "use --rdcp-path" : kSeeHelp);
}

// cxxopts takes only letters and digits after a single dash, and so not -e'ssh -p 2222'. This cuts
// such a value off, and names an unknown option in rdcp's own words.
std::vector<std::string> detach_values(const std::vector<std::string>& arguments,
                                       const Spellings& spellings) {
  std::vector<std::string> words;
  bool value_due = false;
  bool only_operands = false;
  for (const std::string& argument : arguments) {
    words.push_back(argument);
    if (std::exchange(value_due, false) || only_operands || argument.size() < 2 ||
        argument[0] != '-') {
      continue;
    }
    only_operands = argument == "--";
    if (only_operands) continue;
    if (argument[1] == '-') {
      const std::string spelling = argument.substr(0, argument.find('='));
      const bool takes_value = !find_option(spellings, spelling).value.empty();
      if (!takes_value && spelling != argument)
        throw Error(Status::usage, spelling + " takes no value");
      value_due = takes_value && spelling == argument;
      continue;
    }
    for (std::size_t at = 1; at < argument.size(); ++at) {
      if (find_option(spellings, {'-', argument[at]}).value.empty()) continue;
      words.back().resize(at + 1);
      value_due = at + 1 == argument.size();
      if (!value_due) words.push_back(argument.substr(at + (argument[at + 1] == '=' ? 2 : 1)));
      break;
    }
  }
  if (value_due) throw Error(Status::usage, words.back() + " needs a value").hint(kSeeHelp);
  return words;
}

void apply(const Option& option, const std::string& said, const std::string& value,
           Command& command) {
  try {
    option.apply(command, value);
  } catch (const Error& error) {
    throw Error(Status::usage, fmt::format("cannot use {}={}", said, value)).because(error.cause);
  }
}

// Applies the options in order, and returns the operands.
std::vector<std::string> apply_options(const std::vector<std::string>& arguments,
                                       Command& command) {
  const Spellings spellings = all_spellings();
  cxxopts::Options parser("rdcp");
  for (const auto& [spelling, option] : spellings) {
    const std::string name = spelling.substr(spelling.find_first_not_of('-'));
    parser.add_options()(
        name, "", option->value.empty() ? cxxopts::value<bool>() : cxxopts::value<std::string>());
    const char* preset = option->variable != nullptr ? std::getenv(option->variable) : nullptr;
    if (preset != nullptr && *preset != '\0') apply(*option, option->variable, preset, command);
  }

  const std::vector<std::string> words = detach_values(arguments, spellings);
  std::vector<const char*> argv{"rdcp"};
  for (const std::string& word : words) argv.push_back(word.c_str());
  const cxxopts::ParseResult parsed = parser.parse(static_cast<int>(argv.size()), argv.data());
  for (const cxxopts::KeyValue& given : parsed.arguments()) {
    const std::string spelling = (given.key().size() == 1 ? "-" : "--") + given.key();
    apply(*spellings.at(spelling), spelling, given.value(), command);
  }
  return parsed.unmatched();
}

void apply_operands(const std::vector<std::string>& operands, Command& command) {
  if (operands.size() < 2) {
    throw Error(Status::usage, operands.empty() ? "a source and a destination are needed"
                                                : "a destination is needed")
        .hint("usage: rdcp [OPTION]... SOURCE... DEST; rdcp --help says more");
  }
  command.destination = parse_location(operands.back());
  command.source = parse_location(operands.front());
  for (const std::string& operand : std::span(operands).first(operands.size() - 1)) {
    // As in rsync, ":path" is on the same host as the first source.
    const bool same_host = command.source.remote() && operand.starts_with(':');
    Location source = parse_location(same_host ? "host" + operand : operand);
    if (!same_host && (source.host != command.source.host || source.user != command.source.user)) {
      throw Error(Status::usage, "cannot use the operand")
          .on(operand)
          .because("all sources must be on one host");
    }
    command.source_paths.push_back(std::move(source.path));
  }
}

void check_combination(const Command& command) {
  const wire::LaneOptions& lanes = command.lanes;
  if (lanes.buffers == wire::Buffers::mapped && lanes.encrypt == wire::When::always) {
    throw Error(Status::usage, "--buffers=mapped and --encrypt=always exclude each other")
        .because("a file's own pages are not ciphertext");
  }
}

}  // namespace

Command parse_command(const std::vector<std::string>& arguments) {
  Command command;
  const std::vector<std::string> operands = apply_options(arguments, command);
  if (command.task == Command::Task::copy) {
    apply_operands(operands, command);
    check_combination(command);
  }
  return command;
}

std::string help_text() {
  constexpr std::size_t kColumn = 27;
  std::string text =
      "Usage: rdcp [OPTION]... SOURCE... DEST\n"
      "Copy files between hosts over RDMA, or TCP where there is none, checking every byte.\n"
      "\n"
      "  rdcp -a data/ node2:/scratch/data    push the contents of data\n"
      "  rdcp -a node2:/scratch/out .         pull the directory out\n"
      "  rdcp -e 'ssh -p 2222' big.h5 node2:  copy one file to the home directory\n";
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
  return text + "\nThe manual is rdcp(1).\n";
}

}  // namespace rdcp::cli
