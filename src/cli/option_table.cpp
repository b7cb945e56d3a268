#include "option_table.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "rdcp/base/error.hpp"
#include "rdcp/base/text.hpp"

namespace rdcp::cli {
namespace {

using Value = const std::string&;
using Kept = std::vector<bool wire::CopyOptions::*>;
using wire::CopyOptions;

Error bad_value(std::string cause) { return Error(Status::usage, "").because(std::move(cause)); }

std::uint32_t number(Value text, std::uint32_t least, std::uint32_t most) {
  std::uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    throw bad_value(fmt::format("it must be a whole number from {} to {}", least, most));
  }
  return value;
}

// An option whose value is the name of one of an enum's members, from `first` to `last`.
template <class Enum>
Option choice(std::string name, std::string help, Enum first, Enum last, Enum& (*field)(Command&),
              const char* variable = nullptr) {
  std::vector<Enum> members;
  std::string names;
  for (int index = static_cast<int>(first); index <= static_cast<int>(last); ++index) {
    members.push_back(static_cast<Enum>(index));
    names += fmt::format("{}{}", names.empty() ? "" : "|", name_of(members.back()));
  }
  const auto apply = [=](Command& command, Value text) {
    for (const Enum member : members) {
      if (text == name_of(member)) return void(field(command) = member);
    }
    throw bad_value("it must be one of " + names);
  };
  return {0, std::move(name), names, std::move(help), apply, variable};
}

auto keep(const Kept& fields, bool on) {
  return [=](Command& command, Value) {
    for (const auto field : fields) command.copy.*field = on;
  };
}

auto show(bool Display::*field) {
  return [=](Command& command, Value) { command.display.*field = true; };
}

auto perform(Command::Task task) {
  return [=](Command& command, Value) { command.task = task; };
}

OptionGroup what_is_kept() {
  OptionGroup group{"What is kept (--no-OPTION, as in --no-g or --no-perms, turns one off again)",
                    {}};
  const auto add = [&](char letter, const std::string& name, const char* help, const Kept& fields) {
    group.options.push_back({letter, name, "", help, keep(fields, true)});
    if (!name.empty()) group.options.push_back({0, "no-" + name, "", "", keep(fields, false)});
    if (letter != 0)
      group.options.push_back({0, std::string("no-") + letter, "", "", keep(fields, false)});
  };
  group.options.push_back({'a', "archive", "", "the same as -rlptgoD",
                           keep({&CopyOptions::recursive, &CopyOptions::links, &CopyOptions::perms,
                                 &CopyOptions::times, &CopyOptions::group, &CopyOptions::owner,
                                 &CopyOptions::devices, &CopyOptions::specials},
                                true)});
  add('r', "recursive", "copy directories", {&CopyOptions::recursive});
  add('l', "links", "copy symbolic links as links", {&CopyOptions::links});
  add('p', "perms", "keep permissions", {&CopyOptions::perms});
  add('t', "times", "keep modification times", {&CopyOptions::times});
  add('g', "group", "keep groups", {&CopyOptions::group});
  add('o', "owner", "keep owners (as root)", {&CopyOptions::owner});
  add('D', "", "copy devices (as root), FIFOs and sockets",
      {&CopyOptions::devices, &CopyOptions::specials});
  add(0, "devices", "", {&CopyOptions::devices});
  add(0, "specials", "", {&CopyOptions::specials});
  add(0, "numeric-ids", "match owners by number, not by name", {&CopyOptions::numeric_ids});
  return group;
}

OptionGroup what_is_shown() {
  return {
      "What is shown",
      {{'v', "verbose", "", "list what is copied", show(&Display::verbose)},
       {'q', "quiet", "", "print nothing but errors", show(&Display::quiet)},
       {0, "progress", "", "show progress even when not on a terminal", show(&Display::progress)},
       {0, "json", "", "print JSON Lines in place of text", show(&Display::json)},
       {0, "help", "", "print this help", perform(Command::Task::help)},
       {'V', "version", "", "print the version", perform(Command::Task::version)}}};
}

OptionGroup connecting() {
  const auto set_program = [](Command& command, Value text) {
    if (text.empty() || text.starts_with('-')) throw bad_value("it must be a command");
    command.program = text;
  };
  return {"Connecting",
          {{'e', "rsh", "COMMAND", "the remote shell (default: ssh)",
            [](Command& command, Value text) { command.shell = split_command(text); }, "RDCP_RSH"},
           {0, "rdcp-path", "COMMAND", "the program on the remote host", set_program, "RDCP_PATH"},
           {0, "timeout", "SECONDS", "give up without progress (default: 120; 0 is never)",
            [](Command& command, Value text) {
              command.timeout_seconds = number(text, 0, 100'000'000);
            }},
           {0, "server", "", "", perform(Command::Task::serve)}}};
}

void set_chunk_size(Command& command, Value text) {
  const std::uint64_t bytes = parse_size(text);
  if (bytes < wire::kMinChunkBytes || bytes > wire::kMaxChunkBytes || bytes % kBlockBytes != 0) {
    throw bad_value("it must be a multiple of 4K, from 128K to 8M");
  }
  command.lanes.chunk_bytes = static_cast<std::uint32_t>(bytes);
}

OptionGroup moving_data() {
  using namespace wire;
  return {"Moving the data",
          {choice<Transport>(
               "transport", "all but auto fail rather than fall back", Transport::automatic,
               Transport::tunnel, [](Command & c) -> auto& { return c.lanes.transport; },
               "RDCP_TRANSPORT"),
           choice<When>(
               "encrypt", "auto: all but RDMA within a subnet", When::automatic, When::never,
               [](Command & c) -> auto& { return c.lanes.encrypt; }, "RDCP_ENCRYPT"),
           choice<Seal>(
               "wire-checksum", "the check on data that is not encrypted", Seal::gmac, Seal::xxh128,
               [](Command & c) -> auto& { return c.lanes.clear_seal; }),
           choice<Buffers>(
               "buffers", "mapped: the NIC uses the files' own pages", Buffers::automatic,
               Buffers::mapped, [](Command & c) -> auto& { return c.lanes.buffers; }),
           choice<Io>(
               "io", "how the disks are driven", Io::automatic, Io::threads,
               [](Command & c) -> auto& { return c.disk.back_end; }),
           choice<When>(
               "direct", "O_DIRECT for large files", When::automatic, When::never,
               [](Command & c) -> auto& { return c.disk.direct; }),
           {0, "lanes", "N", "parallel connections",
            [](Command& c, Value text) { c.lanes.lanes = number(text, 1, kMaxLanes); }},
           {0, "chunk-size", "SIZE", "the unit of transfer, from 128K to 8M", set_chunk_size},
           {0, "metadata-threads", "N", "the most file operations at once (default: 32)",
            [](Command& c, Value text) {
              c.disk.metadata_threads = number(text, 1, kMaxMetadataThreads);
            }}}};
}

}  // namespace

const std::vector<OptionGroup>& option_groups() {
  static const std::vector<OptionGroup> groups{what_is_kept(), what_is_shown(), connecting(),
                                               moving_data()};
  return groups;
}

std::uint64_t parse_size(const std::string& text) {
  double value = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value, std::chars_format::fixed);
  std::string suffix(end, last);
  for (char& letter : suffix)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));

  const std::size_t power = suffix.empty() ? 0 : std::string_view("bkmgtp").find(suffix.front());
  const std::string rest = suffix.empty() ? "" : suffix.substr(1);
  const bool known = power != std::string_view::npos &&
                     (rest.empty() || (power > 0 && (rest == "b" || rest == "ib")));
  if (known) value *= std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(power));
  if (error != std::errc() || !known || !(value >= 0 && value < 0x1p63)) {
    throw bad_value("it must be a size, such as 512K or 1.5M");
  }
  return static_cast<std::uint64_t>(value);
}

}  // namespace rdcp::cli
