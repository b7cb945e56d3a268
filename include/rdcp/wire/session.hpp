// Messages between the Controller and one end.
//
//   both:        Hello
//   Controller:  Operands..., Job, then Heartbeat and ReportsTaken; it closes the channel last
//   end:         Heartbeat, Reports and LanesUp, then Done or Failure
#pragma once

#include "rdcp/wire/files.hpp"
#include "rdcp/wire/lanes.hpp"

namespace rdcp::wire {

constexpr std::uint32_t kProtocolVersion = 1;
constexpr auto kHeartbeatPeriod = std::chrono::milliseconds(200);
// Reports frames that an end may send before the Controller has printed any.
constexpr std::uint32_t kReportWindow = 8;
constexpr std::size_t kMaxOperands = 1'000'000;

struct Hello {
  static constexpr Type kType = Type::hello;
  std::string release;
  std::uint32_t oldest_protocol = 0;
  std::uint32_t newest_protocol = 0;
  std::vector<std::string> features;  // optional abilities; an unknown one is ignored

  void fields(auto& io) { io(release, oldest_protocol, newest_protocol, features); }
};

Hello own_hello();
// Throws unless this release can work with the peer's.
void check_compatible(const Hello& peer);

// The source paths as the user gave them, in as many messages as they need.
struct Operands {
  static constexpr Type kType = Type::operands;
  std::vector<std::string> paths;

  void fields(auto& io) { io(paths); }
};

using Secret = std::array<std::uint8_t, 32>;

struct Job {
  static constexpr Type kType = Type::job;
  bool sends = false;
  bool remote_source = false;       // no shell has seen the paths: ~ and globs are still in them
  bool remote_destination = false;  // likewise for ~
  std::string destination;
  CopyOptions copy;
  LaneOptions lanes;
  DiskOptions disk;
  Meeting meeting;
  Secret secret{};
  bool report_files = false;
  std::uint32_t timeout_seconds = 0;

  void fields(auto& io) {
    io(sends, remote_source, remote_destination, destination, copy, lanes, disk, meeting, secret,
       report_files, timeout_seconds);
  }
};

// Counts of regular files, and of their bytes, as the Receiver sees them.
struct FileTally {
  std::uint64_t needed = 0;
  std::uint64_t copied = 0;
  std::uint64_t skipped = 0;
  std::uint64_t failed = 0;
  std::uint64_t bytes_total = 0;
  std::uint64_t bytes_needed = 0;
  bool complete = false;  // every entry is examined, so the totals are final

  void fields(auto& io) {
    io(needed, copied, skipped, failed, bytes_total, bytes_needed, complete);
  }
};

struct Heartbeat {
  static constexpr Type kType = Type::heartbeat;
  std::uint64_t activity = 0;  // rises whenever the end gets anything done
  std::vector<std::uint64_t> lane_bytes;
  std::uint64_t bytes_mapped = 0;
  FileTally files;
  std::string busy_with;  // the path of a file operation that is taking long

  void fields(auto& io) { io(activity, lane_bytes, bytes_mapped, files, busy_with); }
};

// An entry that was changed at the destination.
struct Change {
  enum class Action : std::uint8_t { copied, attributes };
  std::string path;
  Kind kind{};
  Action action{};
  std::uint64_t size = 0;
  std::string target;

  void fields(auto& io) { io(path, kind, action, size, target); }
};

// Problems here cost one file at most. One that ends the transfer is a Failure.
struct Reports {
  static constexpr Type kType = Type::reports;
  std::vector<Change> changes;
  std::vector<Error> problems;

  void fields(auto& io) { io(changes, problems); }
};

struct ReportsTaken {
  static constexpr Type kType = Type::reports_taken;
  std::uint32_t frames = 0;

  void fields(auto& io) { io(frames); }
};

struct LanesUp {
  static constexpr Type kType = Type::lanes_up;
  LanePlan plan;
  std::vector<LinkInfo> links;
  std::vector<Obstacle> obstacles;  // why no better transport is in use
  Io back_end = Io::automatic;
  bool small_job = false;

  void fields(auto& io) { io(plan, links, obstacles, back_end, small_job); }
};

struct Failure {
  static constexpr Type kType = Type::failure;
  Error error;
  std::vector<Obstacle> obstacles;  // if the failure is that there are no lanes

  void fields(auto& io) { io(error, obstacles); }
};

// From the receiver: every file is stored or reported. From the sender: it has been told so.
struct Done {
  static constexpr Type kType = Type::done;

  void fields(auto& /*io*/) {}
};

}  // namespace rdcp::wire
