#include "vote.hpp"

#include <algorithm>

#include "rdcp/base/host_list.hpp"

namespace rdcp::session {
namespace {

// Once most movers agree, the others have this long to say what they see.
constexpr std::chrono::seconds kLongestVote{5};

}  // namespace

void Vote::inherit(const Vote& earlier) {
  mount_points_ = earlier.mount_points_;
  reference_ = earlier.reference_;
}

void Vote::hear(EndId end, wire::View view) {
  Voter& voter = voters_.at(end.group);
  if (std::exchange(voter.heard.at(end.sends ? 1 : 0), true))
    throw protocol_error("no view was due");
  std::vector<std::string>& known = mount_points_.at(end.sends ? 1 : 0);
  const std::size_t known_before = known.size();
  for (const std::string& point : view.mount_points) {
    if (point.size() > wire::kMaxPathBytes) throw protocol_error("a path is too long");
    if (!decided() && known.size() < wire::View::kMostMountPoints &&
        std::ranges::count(known, point) == 0)
      known.push_back(point);
  }
  voter.view(end.sends) = std::move(view);
  if (known.size() == known_before) return ask_again_if_stale(end);
  for (GroupId group = 0; group < voters_.size(); ++group) ask_again_if_stale({group, end.sends});
}

void Vote::ask_again_if_stale(EndId end) {
  Voter& voter = voters_[end.group];
  bool& heard = voter.heard.at(end.sends ? 1 : 0);
  const std::vector<std::string>& known = mount_points_.at(end.sends ? 1 : 0);
  if (!heard || voter.view(end.sends).asked.size() == known.size()) return;
  heard = false;
  actions_.send(end, wire::encode(wire::Look{known}));
}

void Vote::left(GroupId group, bool for_good) {
  voters_.at(group) = {.has_left = true, .retired = for_good};
}

std::vector<GroupId> Vote::advance(Time now) {
  const bool before_writing = !decided();
  if (!decided()) tell_of_waiting(now);
  if (!decided()) decide(now);
  std::vector<GroupId> admitted;
  for (GroupId group = 0; decided() && group < voters_.size(); ++group) {
    Voter& voter = voters_[group];
    if (!voter.is_ready()) continue;
    std::optional<Error> objection = objection_to(voter, before_writing);
    voter = {.heard = voter.heard, .judged = true};
    objection ? actions_.fail({group, false}, {"", std::move(*objection)})
              : admitted.push_back(group);
  }
  return admitted;
}

void Vote::decide(Time now) {
  std::vector<const Views*> candidates;
  std::size_t awaited = 0;
  std::size_t may_return = 0;
  for (const Voter& voter : voters_) {
    if (voter.is_ready()) {
      candidates.push_back(&voter.views);
    } else if (!voter.retired) {
      ++(voter.has_left ? may_return : awaited);
    }
  }
  if (candidates.size() <= awaited) return;
  if (!quorum_at_) quorum_at_ = now;
  if (awaited > 0 && now - *quorum_at_ < kLongestVote) return;
  const Election election = elect(candidates);
  const bool is_empty = election.winner != nullptr && !shows_content(election.winner->source);
  // Any mover that is yet to be heard could overturn a result that has no majority, or no content.
  if (awaited > 0 && 2 * election.supporters <= candidates.size() + awaited) return;
  if (awaited + may_return > 0 && (is_empty || election.winner == nullptr)) return;

  if (election.winner == nullptr) {
    actions_.fail_job(tie());
  } else if (is_empty && spec_.copy.deletion != wire::Deletion::none &&
             2 * election.supporters <= voters_.size()) {
    actions_.fail_job(
        Error(Status::selection, "not deleting anything")
            .because("the source is empty or missing on the movers that have answered, and they "
                     "are no majority")
            .hint("see that its file system is mounted, or name only the movers that work"));
  } else {
    reference_ = *election.winner;
  }
}

void Vote::tell_of_waiting(Time now) {
  if (!first_view_at_ && std::ranges::any_of(voters_, &Voter::is_ready)) first_view_at_ = now;
  if (!first_view_at_ || now - *first_view_at_ < kLongestVote ||
      std::exchange(told_of_waiting_, true))
    return;
  std::vector<std::string> late;
  for (GroupId group = 0; group < voters_.size(); ++group) {
    if (!voters_[group].is_ready() && !voters_[group].retired)
      late.push_back(layout_.groups[group].node);
  }
  if (!late.empty())
    actions_.report(Error(Status::ok, "still waiting for " + fold_hosts(late) + " to start"));
}

// Names two movers that differ.
Error Vote::tie() const {
  const auto first = std::ranges::find_if(voters_, &Voter::is_ready);
  Error error(Status::selection, "the movers do not see the same directory at");
  for (GroupId group = 0; group < voters_.size() && error.cause.empty(); ++group) {
    const std::optional<Error> objection =
        voters_[group].is_ready() ? session::objection_to(voters_[group].views, first->views, true)
                                  : std::nullopt;
    if (!objection || objection->path.empty()) continue;
    error.path = objection->path;
    error.cause = layout_.groups.at(static_cast<std::size_t>(first - voters_.begin())).node +
                  " and " + layout_.groups[group].node +
                  " differ, and nothing shows which is right";
  }
  return std::move(error).hint(
      "mount the same file system there on all movers, or leave a mount within the tree out with "
      "--exclude");
}

std::optional<Error> Vote::objection_to(Voter& voter, bool before_writing) const {
  for (const bool sends : {true, false}) {
    const std::vector<std::string>& known = mount_points_.at(sends ? 1 : 0);
    for (const std::string& point : voter.view(sends).mount_points) {
      if (known.size() == wire::View::kMostMountPoints || std::ranges::count(known, point) > 0)
        continue;
      return Error(Status::selection, "the other movers have nothing mounted at").on(point);
    }
  }
  return session::objection_to(voter.views, reference_.value(), before_writing);
}

}  // namespace rdcp::session
