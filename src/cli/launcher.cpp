#include "launcher.hpp"

#include "daemon_call.hpp"

namespace rdcp::cli {

using session::Launch;

Launcher::Launcher(const Command& command, View& view, int signal_fd, std::uint32_t shares)
    : command_(command),
      view_(view),
      signal_fd_(signal_fd),
      terms_{.site = config::read_site_file(),
             .shortcut = command.local() ? engine::make_shortcut() : nullptr,
             .shares = shares},
      job_nodes_(command.local() || command.launch == Launch::ssh ? std::set<std::string>{}
                                                                  : launch::nodes_of_job()) {
  std::set<std::string> seen;
  for (const Location* end : {&command.source, &command.destination}) {
    if (!end->remote() || end->by_daemon()) continue;
    for (const std::string& host : end->hosts.empty() ? std::vector{end->host} : end->hosts) {
      if (uses_srun(end->on(host))) {
        if (seen.insert(host).second) unstarted_.push_back(host);
      } else if (command.launch == Launch::srun) {
        throw Error(Status::usage, "cannot use --launcher=srun")
            .because(job_nodes_.empty()  ? "this is not part of a Slurm job"
                     : end->user.empty() ? host + " is not a node of this job"
                                         : "a task cannot run as another user");
      }
    }
  }
}

bool Launcher::uses_srun(const Location& where) const {
  return !where.by_daemon() && where.user.empty() && job_nodes_.contains(where.host);
}

std::unique_ptr<launch::Launched> Launcher::start(const Location& where, bool sends) {
  if (!where.remote()) return launch::launch_here(terms_);
  if (where.by_daemon()) {
    const bool writes = !sends || command_.copy.remove_source_files;
    return launch::launch_by_daemon(call_for(where, command_, signal_fd_),
                                    {where.export_name, writes});
  }
  if (!uses_srun(where)) return log_in(where);
  used_srun_ = true;
  return launch::launch_by_srun(step_for(where.host), where.host,
                                std::bind_front(&Launcher::fall_back, this, where));
}

std::unique_ptr<launch::Launched> Launcher::log_in(const Location& where) {
  used_ssh_ = true;
  return launch::launch_by_ssh({command_.shell, where.user, where.host,
                                command_.program.empty() ? "rdcp" : command_.program});
}

// A node that is wanted again, as by a retry, gets a step of its own.
std::shared_ptr<launch::Step> Launcher::step_for(const std::string& node) {
  const auto start_on = [this](std::vector<std::string> nodes) {
    const wire::PortRange asked = command_.lanes.selection.ports;
    return launch::start_step(
        {std::move(nodes), command_.program, asked.low != 0 ? asked : terms_.site.ports});
  };
  const std::lock_guard lock(mutex_);
  if (!unstarted_.empty()) {
    unclaimed_.insert(unstarted_.begin(), unstarted_.end());
    step_ = start_on(std::exchange(unstarted_, {}));
  }
  if (unclaimed_.erase(node) == 0) return start_on({node});
  return unclaimed_.empty() ? std::move(step_) : step_;
}

std::unique_ptr<launch::Launched> Launcher::fall_back(const Location& where, Error why) {
  if (command_.launch == Launch::srun) throw std::move(why);
  if (const std::lock_guard lock(mutex_); !std::exchange(fell_back_, true)) {
    view_.problem(where.host,
                  Error(Status::ok, "using ssh where srun fails").because(why.message()));
  }
  return log_in(where);
}

}  // namespace rdcp::cli
