#pragma once

#include "pace.hpp"
#include "rdcp/session/topology.hpp"
#include "shared_tree.hpp"
#include "split_files.hpp"

namespace rdcp::session {

// Assigns the work of one walk to the movers as they come free, and takes back that of one which is
// lost. Each mover holds about what it can do in a short time, at its own pace. That time shrinks
// as the work runs out, so that slow and fast movers finish together.
class Scheduler : NonCopyable {
 public:
  // It is called once for each entry, when a mover has stored, skipped or failed it.
  using Count = std::function<void(GroupId mover, wire::EntryReport& report)>;

  Scheduler(const JobSpec& spec, Topology::Actions& actions, SharedTree::Settings settings,
            const wire::TopFound& top, Time now);

  void add_mover(GroupId group, std::uint64_t run);
  // Does nothing for a group that has not been added.
  void remove_mover(GroupId group);
  // True if the mover has files that are half done, or that wait for --delay-updates.
  bool has_unpublished_work(GroupId group) const;

  // These three throw if the mover has broken the protocol.
  void hear(GroupId group, wire::Names names);
  void hear(GroupId group, const wire::SplitOffer& offer);
  void hear(GroupId group, wire::Reports& reports, const Count& count);

  void advance(Time now);
  bool finished() const { return step_ == Step::finished; }
  SharedTree& tree() { return tree_; }
  const SharedTree& tree() const { return tree_; }

 private:
  // What is done once there is no other work.
  enum class Step : std::uint8_t {
    publish_files,
    publish_links,
    purge,
    finish_directories,
    finish,
    finished
  };

  struct Assignment {
    Work work;
    std::size_t weight = 0;  // its part of Mover::weight
  };

  struct Mover {
    MoverId id = 0;
    GroupId group = 0;
    std::uint64_t run = 0;
    std::map<std::uint64_t, Assignment> assignments;
    // What it holds: the data that was assigned as such, and about how many calls all its work
    // takes.
    std::uint64_t bytes = 0;
    std::size_t weight = 0;
    std::size_t listings = 0;
    Pace byte_pace;
    Pace weight_pace;
    bool has_copied = false;
  };

  // scheduler.cpp decides who is given what.
  void update_horizon();
  std::uint64_t byte_window_of(const Mover& mover) const;
  std::size_t weight_window_of(const Mover& mover) const;
  bool give_work(Mover& mover);
  bool give_data(Mover& mover);
  bool give_walk(Mover& mover);
  bool is_worth_splitting(const Item& file, const Mover& mover) const;
  std::uint64_t least_split_bytes() const;
  void end_splits();
  void take_step();

  // assignments.cpp sends the work, and takes the answers.
  void assign(Mover& mover, Work work);
  void send(Mover& mover, std::uint64_t serial, ListWork& work);
  void send(Mover& mover, std::uint64_t serial, const CopyWork& work);
  void send(Mover& mover, std::uint64_t serial, const PartWork& work);
  void send(Mover& mover, std::uint64_t serial, PurgeWork& work);
  void send(Mover& mover, std::uint64_t serial, const transfer::FinishedDirectory& work);
  void send(Mover& mover, std::uint64_t serial, const PublishWork& work);
  void send_to_both(const Mover& mover, const wire::CopyNames& message);
  Mover& mover_of(GroupId group);
  static Work& work_of(Mover& mover, std::uint64_t serial);
  static Work take_back(Mover& mover, std::uint64_t serial);
  void hear(Mover& mover, wire::EntryReport& report, const Count& count);
  void hear(Mover& mover, const wire::AssignmentReport& report);

  const JobSpec& spec_;
  Topology::Actions& actions_;
  std::pmr::memory_resource* tables_;
  const bool surveying_;
  SharedTree tree_;
  SplitFiles splits_;
  std::map<GroupId, Mover> movers_;
  std::map<MoverId, GroupId> groups_;
  MoverId next_id_ = 1;
  GroupId next_turn_ = 0;
  std::uint64_t next_serial_ = 1;
  Step step_ = Step::publish_files;
  const Time started_;
  Time now_ = started_;
  double seconds_left_ = 0;  // for the data that waits, at the movers' present pace
  double horizon_seconds_ = 0;
};

}  // namespace rdcp::session
