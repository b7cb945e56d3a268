#pragma once

#include "rdcp/base/spill.hpp"
#include "rdcp/cli/operand.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::cli {

// What is shown, and how.
struct Display {
  bool verbose = false;
  bool names = false;
  bool itemize = false;
  bool unchanged = false;
  bool listing = false;
  bool stats = false;
  bool quiet = false;
  std::optional<bool> progress;  // by default, on a terminal
  bool json = false;
  std::uint32_t human = 1;  // as rsync counts -h: 0 is plain digits, 2 and 3 have units
  bool dry_run = false;
  bool deletes = false;
  bool pushes = false;
  bool stdout_is_data = false;
  bool stdin_is_data = false;
  bool speed_test = false;
  bool doctor = false;

  bool shows_changes() const { return json || listing || (!quiet && (names || itemize)); }
};

// The sources that --files-from names.
struct FileList : Pinned {
  static constexpr std::size_t kBytesBeforeSpilling = 4 * kMiB;

  std::vector<Error> notices;
  Spill spill{kBytesBeforeSpilling, -1,
              [this](Error notice) { notices.push_back(std::move(notice)); }};
  Strings paths{spill.memory()};
};

// One command line, understood.
struct Command {
  enum class Task : std::uint8_t { copy, list_exports, serve, call_back, help, version };
  enum class Launch : std::uint8_t { automatic, ssh, srun };
  Task task = Task::copy;

  Location source;  // where all the sources are; its path matters only with --files-from
  wire::Operands operands;
  Location destination;
  bool gather = false;  // then the source has its hosts, even if that is one
  bool from_stdin = false;
  bool to_stdout = false;
  std::optional<Location> files_from;
  std::shared_ptr<FileList> listed;  // once that has been read, in place of the paths
  bool from0 = false;
  std::string manifest;

  wire::CopyOptions copy;
  wire::LaneOptions lanes;
  wire::DiskOptions disk;
  Display display;
  Launch launch = Launch::automatic;
  std::vector<std::string> shell{"ssh"};
  std::string program;                  // empty for the default
  std::string key_file;                 // empty for the default
  std::uint32_t timeout_seconds = 120;  // without a word from an end
  // Without progress, while both ends are heard. Lustre's recovery and a recall from tape can each
  // stall a call for a quarter of an hour.
  std::uint32_t stall_seconds = 1800;
  std::uint32_t retries = 2;
  bool unattended = false;     // a prompt for a password counts against the timeout
  std::vector<Error> notices;  // of options that this copy has no use for

  bool local() const { return !source.remote() && !destination.remote(); }
  bool broadcasts() const { return !destination.hosts.empty(); }
};

std::string_view name_of(Command::Launch launch);

// Takes the arguments after the program's name, and defaults from the environment. It reads files
// of patterns, but not the list of --files-from. Throws a usage error.
Command parse_command(const std::vector<std::string>& arguments);

// Makes the sources those that the list of --files-from names. `path` is a local file, or "-".
void read_file_list(const std::string& path, Command& command);

std::string help_text();

}  // namespace rdcp::cli
