// The real topology of movers, among simulated movers that copy a SyntheticTree with -aH --delete.
// A mover does one thing at a time: a file operation if any waits, and otherwise it moves data.
#pragma once

#include <deque>
#include <map>
#include <random>

#include "rdcp/session/topology.hpp"
#include "rdcp/wire/movers.hpp"
#include "synthetic_tree.hpp"

namespace rdcp::sim {

class Farm final : session::Topology::Actions {
 public:
  struct Settings {
    std::uint64_t seed = 0;
    std::uint32_t movers = 0;
    std::uint64_t files = 0;
    std::uint32_t deaths = 0;       // at random times
    std::uint32_t slow_movers = 0;  // that work at a tenth of the speed
  };

  struct Result {
    double seconds = 0;
    double perfect_seconds = 0;      // if every mover had done useful work all its life
    double coordinator_seconds = 0;  // of real time, in the topology
    std::uint64_t entries = 0;
    std::uint64_t parts = 0;
  };

  // True while the topology runs, so that a benchmark can tell its memory from the movers'.
  static inline bool in_topology = false;

  explicit Farm(Settings settings);
  // Throws a std::logic_error if the Coordinator breaks a rule.
  Result run();

 private:
  using GroupId = session::GroupId;

  struct Data {
    double bytes = 0;
    std::function<void()> then;
  };

  struct Mover {
    double speed = 1;
    bool alive = true;
    bool busy = false;
    std::deque<std::pair<double, std::function<void()>>> operations;  // each with its seconds
    std::deque<Data> data;
    std::uint64_t backlog_bytes = 0;
    wire::Reports unsent;
    std::map<std::uint64_t, std::uint64_t> listed;      // how far each listing has come
    std::map<std::uint64_t, std::size_t> open_names;    // of each assignment
    std::map<std::uint64_t, std::uint64_t> offered;     // the file of each assignment
    std::map<std::uint64_t, std::uint64_t> kept_names;  // of each purge
  };

  // One attempt at a split file.
  struct Split {
    std::uint64_t bytes_stored = 0;
    std::map<std::uint64_t, GroupId> writers;  // of the parts under way, by their offsets
    bool has_lost_writer = false;
  };

  // farm.cpp
  void at(double seconds, std::function<void()> event);
  void call(const std::function<void()>& step);
  void tell(session::EndId end, wire::Frame frame);
  void kill(GroupId group);
  void work(GroupId group);
  double total_work() const;
  void send(session::EndId end, wire::Frame frame) override;
  void connect(wire::Edge, session::EndId, session::EndId, std::uint32_t) override {
    require(false, "it lays an edge");
  }
  void disconnect(wire::Edge /*edge*/) override {}
  void complete(GroupId /*group*/, const std::optional<Error>& /*shortfall*/) override {}
  void stop(GroupId /*group*/) override { stopped_ = true; }
  void fail(session::EndId end, session::Failure failure) override {
    require(!movers_[end.group].alive, failure.error.what());
  }
  void report(Error problem) override { require(false, problem.what()); }
  void fail_job(Error error) override { require(false, error.what()); }
  static void require(bool holds, const char* otherwise);

  // mover.cpp
  void take(session::EndId end, const wire::Frame& frame);
  void list(GroupId group, const wire::ListNames& assignment);
  void examine(GroupId group, const wire::CopyNames& assignment);
  void examine_file(GroupId group, const wire::CopyNames& assignment, wire::EntryReport report);
  void write_part(GroupId group, const wire::CopyNames& assignment);
  void end_split(GroupId group, const wire::SplitOver& over);
  void store(GroupId group, std::uint64_t file, wire::EntryReport report);
  void end_name(GroupId group, wire::EntryReport report);
  void purge(GroupId group, const wire::PurgeDirectory& assignment);
  void finish(GroupId group, const wire::FinishDirectory& assignment);

  // What a mover of full speed takes. Examining is what a file costs again if it is given back.
  static constexpr double kLatencySeconds = 0.0005;
  static constexpr double kSecondsToList = 2e-6;
  static constexpr double kSecondsToExamine = 50e-6;
  static constexpr double kSecondsToStore = 450e-6;
  static constexpr double kBytesPerSecond = 1e9;

  const Settings settings_;
  const SyntheticTree tree_{settings_.seed, settings_.files};
  session::JobSpec spec_;
  std::pmr::unsynchronized_pool_resource tables_;  // nothing spills, so all of it counts as memory
  std::unique_ptr<session::Topology> topology_;
  std::vector<Mover> movers_{settings_.movers};
  std::multimap<double, std::function<void()>> events_;
  double now_ = 0;
  bool stopped_ = false;
  Result result_;

  std::vector<bool> stored_ = std::vector<bool>(tree_.files);
  std::vector<bool> purged_ = std::vector<bool>(tree_.directories);
  std::vector<bool> finished_ = std::vector<bool>(tree_.directories);
  std::map<std::uint64_t, Split> splits_;
  std::uint64_t names_read_ = 0;
};

}  // namespace rdcp::sim
