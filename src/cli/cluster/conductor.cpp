#include "conductor.hpp"

#include <fmt/core.h>

#include "../briefing.hpp"
#include "../hazard.hpp"
#include "cluster.hpp"
#include "rdcp/base/host.hpp"

namespace rdcp::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostLogins = 32;
// How long other nodes wait for a relay that is not there yet, or does nothing.
constexpr auto kRelayPatience = 5s;

}  // namespace

Conductor::Conductor(const Command& command, const Setting& setting, State& state)
    : command_(command),
      setting_(setting),
      state_(state),
      origin_(member_for(kOrigin, command.source)),
      dispatcher_(*this, command.destination.hosts.size()),
      edges_(command, state, setting.view),
      // A little longer, so that a node which holds up the others is the first to be given up.
      progress_(command, 3s) {
  for (const std::string& host : command.destination.hosts) {
    nodes_.push_back(member_for(static_cast<Node>(nodes_.size()), command.destination.on(host)));
    state_.nodes.push_back({host});
  }
  check_descriptors();
}

Conductor::Member Conductor::member_for(Node node, Location location) const {
  return {node,
          {std::move(location), node == kOrigin, silence_limit(command_)},
          StallWatch(command_),
          {kRelayPatience, Clock::now()}};
}

Ending Conductor::run() {
  Ending ending;
  try {
    for (const Error& notice : command_.notices) setting_.view.problem("", notice);
    guard(origin_, [this] { origin_.party.start(setting_.launcher); });
    launch_more();
    const auto awaited = [this](const Member& member) { return is_awaited(member); };
    for (PollSet set; !origin_.party.done || std::any_of(nodes_.begin(), nodes_.end(), awaited);) {
      turn(set);
    }
  } catch (const HostError& failure) {
    ending.fatal = {failure.host, failure};
  } catch (...) {
    ending.fatal = {"", current_error()};
  }
  if (ending.fatal && is_readable(setting_.signal_fd)) {
    ending.fatal = {"", Error(Status::interrupted, "interrupted").hint(kRunAgain)};
  }
  ending.of_files = state_.of_files;
  shut_down(ending);
  state_.seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  return ending;
}

// Once released, a node has only its last counts to give.
bool Conductor::is_awaited(const Member& member) const {
  if (!released_) return !state_.nodes[member.node].over();
  return member.present() && !member.party.done && Clock::now() < *released_ + 2s;
}

// Better to refuse than to start some nodes, and leave the origin too few for any.
void Conductor::check_descriptors() const {
  std::uint64_t held = 0;
  for (const Member& member : nodes_)
    held += setting_.launcher.uses_srun(member.party.location) ? 1 : 3;
  // An origin in this process takes up to a third of what it finds, besides its lanes.
  const std::uint64_t needed = held + held / 2 + 96;
  if (const std::uint64_t unused = unused_descriptors(); unused < needed) {
    throw Error(Status::usage, fmt::format("cannot broadcast to {} nodes", nodes_.size()))
        .because(fmt::format("that takes {} open files, and the limit leaves {}", needed, unused))
        .hint("raise ulimit -Hn, or give a part of the list at a time");
  }
}

void Conductor::turn(PollSet& set) {
  set.add(setting_.signal_fd);
  set.wait(next_tick_ - Clock::now());
  if (set.was_ready(setting_.signal_fd)) throw Error(Status::interrupted, "interrupted");
  serve(origin_, set);
  for (Member& member : nodes_) serve(member, set);
  if (const Time now = Clock::now(); now >= next_tick_) tick(now);
  launch_more();
  // Only now, as a node may be dropped while its own frames are being read.
  for (const Node node : std::exchange(leaving_, {})) {
    if (at(node).party.end) at(node).party.end->hang_up();
  }
  start_walk();
  put_queries();
  if (origin_.briefed && !released_) dispatcher_.advance();

  const bool all_over =
      std::all_of(state_.nodes.begin(), state_.nodes.end(), std::mem_fn(&NodeState::over));
  const bool release = all_over && origin_.briefed && !released_;
  if (release) released_ = Clock::now();
  const auto attend = [&](Member& member) {
    if (!member.present()) return;
    if (release) member.party.send(wire::Finished{});
    member.party.channel().flush();
    if (member.party.greeted && !member.briefed)
      guard(member, [&] {
        brief(member);
        set.wake_within(1ms);
      });
    if (member.present()) member.party.end->watch(set);
  };
  attend(origin_);
  for (Member& member : nodes_) attend(member);
  if (origin_.party.done || !leaving_.empty()) set.wake_within(1ms);
}

// From both ends of the list, where the tops of the two trees are.
void Conductor::launch_more() {
  if (launched_ == nodes_.size() || (!origin_.party.greeted && origin_.party.end->prompting()))
    return;
  const auto is_logging_in = [this](const Member& member) {
    return member.present() && !member.party.greeted &&
           !setting_.launcher.uses_srun(member.party.location);
  };
  auto logins =
      static_cast<std::size_t>(std::count_if(nodes_.begin(), nodes_.end(), is_logging_in));
  for (; launched_ < nodes_.size() && logins < kMostLogins; ++launched_) {
    Member& member = nodes_[launched_ % 2 == 0 ? launched_ / 2 : nodes_.size() - 1 - launched_ / 2];
    member.launched = Clock::now();
    guard(member, [&] { member.party.start(setting_.launcher); });
    if (is_logging_in(member)) ++logins;
  }
}

void Conductor::serve(Member& member, PollSet& set) {
  if (!member.present()) return;
  guard(member, [&] {
    member.party.serve(setting_, set, [&](wire::Frame frame) { take(member, std::move(frame)); });
    if (!setting_.printer.behind()) member.party.take_more_reports();
  });
}

void Conductor::brief(Member& member) {
  if (!member.party.feed(command_)) return;
  member.party.send(job_for(command_, member.party.sends));
  member.briefed = true;
  if (member.node == kOrigin) return;
  for (const wire::Frame& frame : announcements_) send(member, frame);
  state_.nodes[member.node].stage = NodeState::Stage::copying;
  dispatcher_.join(member.node);
  ++logged_in_;
  login_time_ += Clock::now() - member.launched;
}

// The walk must leave out a destination that lies in the source, so it waits to hear where they
// are.
void Conductor::start_walk() {
  const auto is_settled = [this](const Member& member) {
    return member.ready || !dispatcher_.trees().relays(member.node);
  };
  if (walking_ || !origin_.briefed || !std::all_of(nodes_.begin(), nodes_.end(), is_settled) ||
      std::none_of(nodes_.begin(), nodes_.end(), std::mem_fn(&Member::ready))) {
    return;
  }
  walking_ = true;
  origin_.party.send(wire::Walk{});
}

void Conductor::guard(Member& member, const std::function<void()>& step) {
  try {
    step();
  } catch (const HostError&) {
    throw;
  } catch (Error& error) {
    // Ctrl-C reaches ssh too, and its death may be noticed first.
    if (member.node == kOrigin || is_readable(setting_.signal_fd)) {
      throw HostError(member.party.location.host, std::move(error));
    }
    drop(member, std::move(error));
  }
}

// One that had all of its copy has lost nothing.
void Conductor::drop(Member& member, Error why) {
  if (std::exchange(member.gone, true)) return;
  if (member.party.end) member.party.relay_shell_messages(setting_);
  leaving_.push_back(member.node);
  dispatcher_.remove(member.node);
  progress_.renew();
  NodeState& node = state_.nodes[member.node];
  if (node.over()) return;
  if (const auto hazard = hazard_of_repeating(command_)) correct_advice(why, *hazard);
  setting_.view.problem(node.host, why);
  node.error = why.message();
  conclude(member, why.status);
}

void Conductor::conclude(const Member& member, Status status) {
  NodeState& node = state_.nodes[member.node];
  node.status = status;
  node.stage = ran_to_the_end(status) && status != Status::partial ? NodeState::Stage::done
                                                                   : NodeState::Stage::failed;
  node.seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  setting_.view.node_over(node);
}

void Conductor::tick(Time now) {
  next_tick_ = now + wire::kHeartbeatPeriod;
  state_.seconds = std::chrono::duration<double>(now - started_).count();
  guard(origin_, [&] { check_patience(origin_, now); });
  bool logging_in = !origin_.briefed;
  for (Member& member : nodes_) {
    guard(member, [&] { check_patience(member, now); });
    logging_in = logging_in || (!member.gone && !member.briefed);
  }
  if (logging_in || setting_.printer.behind()) progress_.renew();
  const std::string& path = origin_.heartbeat.busy_with;
  if (const std::optional<Error> stall = progress_.check(now, path)) {
    const std::string host = path.empty() ? "" : command_.source.host;
    if (stall->status != Status::ok) throw HostError(host, *stall);
    setting_.view.problem(host, *stall);
  }
  state_.add_up_nodes();
  if (walking_ && !setting_.printer.behind()) setting_.view.progress(state_);
}

// A node that waits for its parents is not at fault, however slow they are. If its lanes are dead,
// they find that out themselves.
void Conductor::check_patience(Member& member, Time now) {
  if (!member.present() || member.party.done) return;
  Party& party = member.party;
  if (party.greeted) party.send(wire::Heartbeat{});
  if (!party.greeted && party.end->prompting()) party.silence.renew();
  if (party.silence.run_out(now)) throw party.explain_silence(command_);
  if (member.node == kOrigin) return;

  const bool idle = member.heartbeat.idle();
  if (!member.briefed || setting_.printer.behind()) member.steadiness.renew();
  if (!member.briefed || setting_.printer.behind() || idle || member.heartbeat.complete)
    member.progress.renew();
  if (idle && party.silence.waited() < 1s) member.steadiness.renew();
  if (member.steadiness.run_out(now) || is_late(member, now)) dispatcher_.shun(member.node);
  if (const std::optional<Error> stall = member.progress.check(now, member.heartbeat.busy_with)) {
    if (stall->status != Status::ok) throw Error(*stall);
    setting_.view.problem(party.location.host, *stall);
  }
}

bool Conductor::is_late(const Member& member, Time now) const {
  return !member.briefed && logged_in_ > 0 &&
         now - member.launched > kRelayPatience + 2 * login_time_ / static_cast<int>(logged_in_);
}

void Conductor::shut_down(Ending& ending) {
  const Time now = Clock::now();
  std::vector<Member*> members{&origin_};
  for (Member& member : nodes_) members.push_back(&member);
  std::erase_if(members, [](const Member* member) { return !member->party.end; });
  for (Member* member : members) member->party.end->hang_up();
  for (Member* member : members) {
    const Time deadline = now + (member->gone ? Duration(500ms) : ending.grace());
    if (!member->party.end->await_exit(deadline) && !member->party.end->kill()) ending.stuck = true;
    member->party.relay_shell_messages(setting_);
  }
}

Ending broadcast(const Command& command, const Setting& setting) {
  State state{.bytes_from_source = 0};
  auto conductor = std::make_unique<Conductor>(command, setting, state);
  Ending ending = conductor->run();
  show_result(command, state, ending, setting.view);
  if (ending.stuck) (void)conductor.release();  // NOLINT: the process exits before it is missed
  return ending;
}

}  // namespace rdcp::cli
