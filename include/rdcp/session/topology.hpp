#pragma once

#include "rdcp/session/session.hpp"

namespace rdcp::session {

using GroupId = std::uint32_t;  // a place in Layout::groups

struct EndId {
  GroupId group = 0;
  bool sends = false;  // the end reads the source, as opposed to storing a copy

  bool operator==(const EndId&) const = default;
};

// The ends of a job, and the order in which they are started.
struct Layout {
  // Ends that start, fail and are retried together. If a group has both a sender and a receiver,
  // an edge joins the two.
  struct Group {
    std::optional<Location> sender;
    std::optional<Location> receiver;
    // The group's name in the result. At most one group has none, and the job fails with that one.
    std::string node;
    bool one_process = false;  // runs both ends
  };

  std::vector<Group> groups;
  std::vector<GroupId> start_order;
  std::optional<std::size_t> most_at_once;
  // The groups make one copy between them, so the job fails only with the last of them.
  bool shares_work = false;
};

// Decides which ends a job has, which edges join them, and what changes when one of them fails. The
// Coordinator does all that is the same for every job. A Topology makes no system call and reads no
// clock. The defaults are those of groups that have nothing to do with each other.
class Topology : NonCopyable {
 public:
  // No action calls the Topology before it returns.
  class Actions {
   public:
    // The frame is dropped if the end is not there.
    virtual void send(EndId end, wire::Frame frame) = 0;
    virtual void connect(wire::Edge edge, EndId from, EndId to, std::uint32_t tree) = 0;
    virtual void disconnect(wire::Edge edge) = 0;
    // The group has its copy, though it keeps running. `shortfall` says why that lacks some files.
    virtual void complete(GroupId group, const std::optional<Error>& shortfall) = 0;
    virtual void stop(GroupId group) = 0;
    // Gives the end's group up, as if the end had failed so.
    virtual void fail(EndId end, Failure failure) = 0;
    // These two concern the job as a whole. The second ends it.
    virtual void report(Error problem) = 0;
    virtual void fail_job(Error error) = 0;

   protected:
    ~Actions() = default;
  };

  Topology(const JobSpec& spec, Actions& actions) : spec_(spec), actions_(actions) {}
  virtual ~Topology() = default;

  virtual Layout layout() const = 0;
  // Each try of the whole job has a new Topology, which is shown the one before it.
  virtual void inherit(const Topology& /*earlier*/) {}
  virtual void adapt_job(EndId /*end*/, wire::Job& /*job*/) const {}
  // This throws if the end has broken the protocol.
  virtual void take_reports(EndId /*end*/, wire::Reports& /*reports*/) {}
  // Corrects the counts, where they are not just the sums of the groups' own.
  virtual void add_up(State& /*state*/) const {}
  // The terminal is no longer needed for logins, so progress may be shown.
  virtual bool under_way() const { return true; }
  // The failure of this end would be that of every other group too, or leaves work that they cannot
  // do.
  virtual bool ends_the_job(EndId /*end*/, const Error& /*error*/) { return false; }

  // These five follow a group's life. One that is retried goes through the first four again.
  virtual void launched(GroupId /*group*/, Time /*now*/) {}
  virtual void joined(GroupId /*group*/, Time /*now*/) {}         // its ends have their jobs
  virtual void finished(GroupId group) { actions_.stop(group); }  // its ends have said Done
  virtual void left(GroupId /*group*/) {}                         // it has stopped or failed
  virtual void retired(GroupId /*group*/) {}                      // it will not be started again

  // These two throw if the end has broken the protocol.
  virtual void hear(EndId /*end*/, const wire::Heartbeat& /*heartbeat*/) {}
  virtual void receive(EndId /*end*/, wire::Frame&& frame) { throw wire::unexpected(frame); }
  // Returns false if the edge's receiving end cannot go on without it.
  virtual bool survives_loss_of(wire::Edge /*edge*/) { return false; }

  // This is called after each batch of events.
  virtual void advance(Time /*now*/) {}
  // This is called several times a second. While `held_up`, the ends wait for the user's reader.
  virtual void tick(Time /*now*/, bool /*held_up*/) {}

 protected:
  const JobSpec& spec_;
  Actions& actions_;
};

// One sender and one receiver.
std::unique_ptr<Topology> make_pair(const JobSpec& spec, Topology::Actions& actions);
// A sender on each host of a list, each with a receiver of its own at the destination.
std::unique_ptr<Topology> make_gather(const JobSpec& spec, Topology::Actions& actions);
// One sender, and a receiver on each host of a list, which relay to each other in two trees.
std::unique_ptr<Topology> make_broadcast(const JobSpec& spec, Topology::Actions& actions);
// A sender and a receiver for each mover, which take shares of one copy as they come free. `tables`
// is the memory for what grows with the tree.
std::unique_ptr<Topology> make_movers(const JobSpec& spec, Topology::Actions& actions,
                                      std::pmr::memory_resource* tables);

}  // namespace rdcp::session
