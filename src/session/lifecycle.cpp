// The part of the Coordinator that starts groups, closes them, and starts them again.
#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "coordinator.hpp"
#include "rdcp/crypto/keys.hpp"

namespace rdcp::session {
namespace {

using namespace std::chrono_literals;

// More logins at once would only slow each other down.
constexpr std::size_t kMostLogins = 32;

// How long ends may take to clean up. One that is stuck, or a user in a hurry, gets little time.
Duration grace_after(const std::optional<Failure>& failure) {
  const Status status = failure ? failure->error.status : Status::ok;
  return status == Status::interrupted || status == Status::timeout ? Duration(500ms) : 5s;
}

}  // namespace

bool Coordinator::Group::greeted() const {
  return std::ranges::all_of(ends, [](const auto& end) { return bool(end.hello); });
}

bool Coordinator::Group::done() const {
  return !ends.empty() && std::ranges::all_of(ends, &Endpoint::done);
}

// A group without such an end is said to have it where the user's operand is.
const Location& Coordinator::location_of(EndId end) const {
  const Layout::Group& group = layout_.groups.at(end.group);
  if (end.sends) return group.sender ? *group.sender : spec_.source;
  return group.receiver ? *group.receiver : spec_.destination;
}

void Coordinator::start_groups(Time now) {
  const auto logs_in = [this](const Group* group) {
    return group->open() && std::ranges::any_of(group->ends, [&](auto& end) {
             return !end.hello && end.location.remote() && !launcher_.uses_srun(end.location);
           });
  };
  for (Group* group : running_) {
    if (group->phase == Group::Phase::waiting && now >= group->due) start(*group, now);
  }
  if (queue_.empty() || now < resume_at_) return;
  auto logins = static_cast<std::size_t>(std::ranges::count_if(running_, logs_in));
  while (!queue_.empty() && running_.size() < most_at_once_.value_or(SIZE_MAX) &&
         logins < kMostLogins && !result_.failure) {
    if (!running_.empty() && running_.front() == essential_ && holds_the_terminal(*essential_))
      return;
    running_.push_back(queue_.front());
    queue_.pop_front();
    start(*running_.back(), now);
    if (logs_in(running_.back())) ++logins;
  }
}

void Coordinator::start(Group& group, Time now) {
  if (group.lists_sums && !manifest_->forget(group.id)) open_manifest();
  group.retries.begin_try();
  group.counts.carry_over(spec_.copy);
  group.may_prompt = !std::exchange(group.was_launched, true);
  group.phase = Group::Phase::starting;
  group.failure.reset();
  group.lanes = {};
  group.began = group.stop_is_due = group.turned_away = false;
  // A node that holds up all the others must be given up before the job is.
  group.progress.emplace(spec_, &group == essential_ && groups_.size() > 1 ? 3s : 0s);

  group.ends.clear();
  const Layout::Group& planned = layout_.groups[group.id];
  for (const bool sends : {true, false}) {
    if (!(sends ? planned.sender : planned.receiver)) continue;
    const EndId id{group.id, sends};
    group.ends.push_back({id, location_of(id), {std::chrono::seconds(spec_.timeout_seconds), now}});
  }
  topology_->launched(group.id, now);
  launch(group);
}

// Two logins must not ask for their passwords at once, so others wait for the source's.
bool Coordinator::holds_the_terminal(Group& group) {
  const Endpoint& first = group.ends.front();
  return first.process && !first.hello && first.location.remote() &&
         Fd(::open("/dev/tty", O_RDONLY | O_CLOEXEC));
}

void Coordinator::launch(Group& group) {
  // ssh is started before any thread touches a device, as rdma_cm does not survive a fork.
  for (const bool remote : {true, false}) {
    for (Endpoint& end : group.ends) {
      if (end.process || end.location.remote() != remote || group.failure) continue;
      if (remote && holds_the_terminal(group)) return;
      try {
        end.process = launcher_.start(end.location, end.id.sends);
        end.send(wire::own_hello());
        if (!layout_.groups[group.id].one_process) continue;
        group.end(false).process = launch::add_receiver(end.process);
        group.end(false).send(wire::own_hello());
      } catch (Error& error) {
        fail(end.id, {end.location.by_daemon() ? end.location.host : "", std::move(error)});
      }
    }
  }
}

// Neither end has its job until both have their operands, or its first messages would arrive among
// the other's.
void Coordinator::brief(Group& group, PollSet& set) {
  launch(group);
  group.began = group.greeted();
  if (!group.began) return;
  bool fed = true;
  for (Endpoint& end : group.ends) fed = end.feed(spec_) && fed;
  if (!fed) return set.wake_within(1ms);

  wire::Secret secret{};
  crypto::fill_random(secret);
  for (Endpoint& end : group.ends) {
    wire::Job job = job_for(spec_, route_of(group.id), end.id.sends);
    job.secret = secret;
    topology_->adapt_job(end.id, job);
    if (!end.id.sends) group.lists_sums = job.report_sums;
    if (!end.id.sends && group.had_job && job.copy.deletion != wire::Deletion::none &&
        job.copy.max_delete > 0U && !job.copy.shares_max_delete()) {
      job.copy.max_delete = 0;
      observer_.problem(group.node != nullptr ? group.node->host : "",
                        Error(Status::ok, "going on with --max-delete=0")
                            .because("the count was lost with the connection"));
    }
    end.send(job);
    end.channel().flush();
  }
  if (spec_.listed) spec_.listed->spill.trim();
  if (const std::optional<Failure> refusal = std::exchange(refusal_, std::nullopt)) {
    observer_.problem(
        refusal->host,
        Error(Status::ok, fmt::format("copying from {} hosts at a time", most_at_once_.value_or(0)))
            .because(refusal->error.message()));
  }
  group.had_job = true;
  group.phase = Group::Phase::working;
  if (group.node != nullptr) {
    group.node->stage = NodeState::Stage::copying;
    if (group.of_files == Status::ok) group.node->error.clear();
  }
  topology_->joined(group.id, Clock::now());
}

void Coordinator::guard(Endpoint& end, const std::function<void()>& step) {
  try {
    step();
  } catch (Error& error) {
    const bool lost = end.hello && end.location.remote() && end.channel().ended();
    fail(end.id, {end.location.host, std::move(error), lost});
  }
}

// This only notes the failure, so it may be called from anywhere. The first cause wins.
void Coordinator::fail(EndId end, Failure failure) {
  Group& group = groups_[end.group];
  if (!group.open()) return;
  group.turned_away = !end.sends && defer(group, failure);
  const bool ends_the_job = &group == essential_ || is_readable(cancel_fd_) ||
                            (!group.turned_away && topology_->ends_the_job(end, failure.error));
  if (ends_the_job && !result_.failure) result_.failure = failure;
  if (failure.host.empty() && group.node != nullptr) failure.host = group.node->host;
  group.failure = std::move(failure);
}

// A host that takes many groups may limit its connections, as sshd and rdcpd do. So a group whose
// receiver did not start waits for its turn, as long as others are still trying.
bool Coordinator::defer(Group& group, const Failure& failure) {
  const auto others = static_cast<std::size_t>(std::ranges::count_if(running_, &Group::open)) - 1;
  if (!most_at_once_ || others == 0 || group.had_job || group.end(false).hello) return false;
  most_at_once_ = std::min(*most_at_once_, others);
  refusal_ = failure;
  return true;
}

void Coordinator::complete(GroupId id, const std::optional<Error>& shortfall) {
  Group& group = groups_[id];
  if (shortfall && group.of_files == Status::ok) {
    group.of_files = shortfall->status;
    group.node->error = shortfall->message();
  }
  conclude(group, group.of_files);
}

// A group that waits for its first try, or for another, is never started.
void Coordinator::stop(GroupId id) {
  Group& group = groups_[id];
  group.stop_is_due = true;
  if (std::erase(queue_, &group) == 0 && group.phase != Group::Phase::waiting) return;
  group.phase = Group::Phase::closed;
  conclude(group, group.retries.status_of_loss().value_or(group.of_files));
}

void Coordinator::close_groups(PollSet& set) {
  for (Group* group : running_) {
    if (group->phase == Group::Phase::waiting || group->phase >= Group::Phase::closing) continue;
    if (!group->failure && !group->stop_is_due) continue;
    hang_up(*group);
    topology_->left(group->id);
    if (essential_ != nullptr) essential_->progress->restart();
  }
  // While other groups run, the loop must not block.
  const auto is_closing = [](const Group* group) { return group->phase == Group::Phase::closing; };
  const bool may_block = queue_.empty() && std::ranges::all_of(running_, is_closing);
  for (Group* group : running_) {
    if (!is_closing(group)) continue;
    if (await_exit(*group, may_block ? group->due : Time())) settle(*group);
    set.wake_within(2ms);
  }
  std::erase_if(running_, [](const Group* group) { return group->phase == Group::Phase::closed; });
}

void Coordinator::hang_up(Group& group) {
  if (group.phase == Group::Phase::waiting) group.ends.clear();
  if (std::exchange(group.phase, Group::Phase::closing) == Group::Phase::closing) return;
  group.due = Clock::now() + grace_after(result_.failure ? result_.failure : group.failure);
  for (Endpoint& end : group.ends) {
    if (end.process) end.process->hang_up();
  }
}

// Returns false if an end is still there at `until`, and has time left to clean up.
bool Coordinator::await_exit(Group& group, Time until) {
  for (Endpoint& end : group.ends) {
    if (!end.process) continue;
    const bool exited = end.process->await_exit(until);
    if (!exited && Clock::now() < group.due) return false;
    const bool stuck = !exited && !end.process->kill();
    relay_shell_messages(end);
    // NOLINTNEXTLINE: the process exits before it is missed
    stuck ? (void)end.process.release() : end.process.reset();
    result_.stuck = result_.stuck || stuck;
    if (stuck && group.failure) group.failure->lost = false;
  }
  return true;
}

// A node that had all of its copy has lost nothing by failing afterwards.
void Coordinator::settle(Group& group) {
  if (group.turned_away) {
    group.phase = Group::Phase::closed;
    return queue_.push_front(&group);
  }
  if (group.failure && group.node != nullptr && !group.node->over()) {
    NodeState& node = *group.node;
    topology_->add_up(state_);
    const std::optional<Duration> pause =
        group.stop_is_due ? std::nullopt
                          : group.retries.judge(*group.failure, group.began, node.files,
                                                node.bytes_done, observer_);
    node.error = group.failure->error.message();
    if (pause) {
      group.phase = Group::Phase::waiting;
      group.due = Clock::now() + *pause;
      return;
    }
    give_up(group);
  }
  conclude(group, group.of_files);
  group.phase = Group::Phase::closed;
  topology_->retired(group.id);
}

void Coordinator::give_up(Group& group) {
  const Failure& failure = *group.failure;
  const auto goes_on = [&](const Group& other) {
    return &other != &group && (other.stop_is_due || !other.node->over());
  };
  if (!layout_.shares_work) {
    observer_.problem(failure.host, failure.error);
  } else if (std::ranges::any_of(groups_, goes_on)) {
    const std::string host = failure.host == group.node->host ? "" : failure.host + ": ";
    observer_.problem(
        "", Error(Status::ok, "going on without " + group.node->host)
                .because(host + failure.error.message())
                .hint(failure.error.remedy.ends_with(kRunAgain) ? "" : failure.error.remedy));
  } else if (!group.stop_is_due) {
    result_.failure = {failure.host, failure.error};
    if (groups_.size() > 1) report(Error(Status::ok, "no mover is left"));
  }
  conclude(group, failure.error.status);
}

}  // namespace rdcp::session
