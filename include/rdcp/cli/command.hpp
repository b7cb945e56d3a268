#pragma once

#include "rdcp/cli/operand.hpp"
#include "rdcp/wire/options.hpp"

namespace rdcp::cli {

// What is shown, and how.
struct Display {
  bool verbose = false;
  bool quiet = false;
  bool progress = false;
  bool json = false;
};

// One command line, understood.
struct Command {
  enum class Task : std::uint8_t { copy, serve, help, version };
  Task task = Task::copy;

  Location source;  // where all the sources are; its path is not used
  std::vector<std::string> source_paths;
  Location destination;

  wire::CopyOptions copy;
  wire::LaneOptions lanes;
  wire::DiskOptions disk;
  Display display;
  std::vector<std::string> shell{"ssh"};
  std::string program = "rdcp";
  std::uint32_t timeout_seconds = 120;

  bool local() const { return !source.remote() && !destination.remote(); }
};

// Takes the arguments after the program's name, and defaults from the environment. Throws a usage
// error.
Command parse_command(const std::vector<std::string>& arguments);

std::string help_text();

// A number with one of rsync's suffixes: K, M, G, T, P and KiB are powers of 1024; KB of 1000.
std::uint64_t parse_size(const std::string& text);

}  // namespace rdcp::cli
