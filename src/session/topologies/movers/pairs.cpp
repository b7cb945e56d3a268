#include "pairs.hpp"

#include <algorithm>

namespace rdcp::session {
namespace {

// The shorter list is used again from its start, and a side without a list is where its operand is.
Location end_of_pair(const Location& list, const Location& operand, std::size_t pair) {
  if (list.hosts.empty()) return operand;
  return {list.user.empty() ? operand.user : list.user, list.hosts[pair % list.hosts.size()],
          operand.path};
}

std::string name_of_pair(const Movers& lists, const Location& sender, const Location& receiver) {
  if (lists.copy_locally || lists.destination.hosts.empty()) return sender.host;
  return lists.source.hosts.empty() ? receiver.host : sender.host + '+' + receiver.host;
}

bool has_relative_path(const JobSpec& spec, const wire::Job& job) {
  const auto is_relative = [](const std::string& path) { return !path.starts_with('/'); };
  if (!job.sends) return is_relative(job.destination);
  return job.base ? is_relative(*job.base) : std::ranges::any_of(spec.operands.paths, is_relative);
}

}  // namespace

Layout pair_movers(const JobSpec& spec) {
  Layout layout{.shares_work = true};
  const Movers& lists = spec.movers;
  for (GroupId group = 0; group < spec.copy.movers; ++group) {
    const Location sender = end_of_pair(lists.source, spec.source, group);
    const Location receiver = end_of_pair(lists.destination, spec.destination, group);
    layout.groups.push_back(
        {sender, receiver, name_of_pair(lists, sender, receiver), lists.copy_locally});
    layout.start_order.push_back(group);
  }
  return layout;
}

// The user's shell has already expanded a path that names no host, and a relative one starts in the
// user's directory.
void explain_operands(const JobSpec& spec, wire::Job& job) {
  job.remote_source = spec.source.remote();
  job.remote_destination = spec.destination.remote();
  const Location& operand = job.sends ? spec.source : spec.destination;
  const Location& list = job.sends ? spec.movers.source : spec.movers.destination;
  if (!list.hosts.empty() && !operand.remote() && has_relative_path(spec, job))
    job.working_directory = spec.movers.working_directory;
}

}  // namespace rdcp::session
