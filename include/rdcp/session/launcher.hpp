#pragma once

#include "rdcp/launch/daemon.hpp"
#include "rdcp/launch/slurm.hpp"
#include "rdcp/session/session.hpp"
#include "rdcp/session/topology.hpp"

namespace rdcp::session {

// Starts the ends of one job, each in the way that suits it: on a thread, at rdcpd, by srun or by
// ssh.
class Launcher : NonCopyable {
 public:
  Launcher(const JobSpec& spec, const Layout& layout, Observer& observer, int cancel_fd);

  std::unique_ptr<launch::Launched> start(const Location& where, bool sends);
  // The end will be a task of srun's, and so costs this host no login.
  bool uses_srun(const Location& where) const;
  // So far, some end has been started by srun and none by ssh.
  bool used_only_srun() const { return used_srun_ && !used_ssh_; }

 private:
  void plan_for(const Location& end);
  std::unique_ptr<launch::Launched> log_in(const Location& where);
  std::shared_ptr<launch::Step> step_for(const std::string& node);
  std::unique_ptr<launch::Launched> fall_back(const Location& where, Error why);

  const JobSpec& spec_;
  Observer& observer_;
  const int cancel_fd_;
  const engine::Environment environment_;
  const std::set<std::string> job_nodes_;
  bool used_srun_ = false;
  bool used_ssh_ = false;
  bool fell_back_ = false;
  bool told_of_bootstrap_ = false;
  std::set<std::string> unclaimed_;  // the nodes whose task in the first step is not in use yet
  std::shared_ptr<launch::Step> step_;
};

// Reads the user's key, for an operand that starts with rdcp://.
launch::DaemonCall call_for(const Location& daemon, const JobSpec& spec, int cancel_fd);

}  // namespace rdcp::session
