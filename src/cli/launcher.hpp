#pragma once

#include <atomic>
#include <mutex>

#include "output/view.hpp"
#include "rdcp/launch/slurm.hpp"

namespace rdcp::cli {

// Starts the ends of one command, each in the way that suits it: on a thread, at rdcpd, by srun or
// by ssh. Any thread may use it.
class Launcher : Pinned {
 public:
  // `shares` is how many ends may run in this process at once.
  Launcher(const Command& command, View& view, int signal_fd, std::uint32_t shares = 1);

  std::unique_ptr<launch::Launched> start(const Location& where, bool sends);
  // It will be a task of srun's, and so costs this host no login.
  bool uses_srun(const Location& where) const;
  // So far, it has started some end by srun and none by ssh.
  bool used_only_srun() const { return used_srun_ && !used_ssh_; }

 private:
  std::unique_ptr<launch::Launched> log_in(const Location& where);
  std::shared_ptr<launch::Step> step_for(const std::string& node);
  std::unique_ptr<launch::Launched> fall_back(const Location& where, Error why);

  const Command& command_;
  View& view_;
  const int signal_fd_;
  const engine::Terms terms_;
  const std::set<std::string> job_nodes_;

  std::atomic<bool> used_srun_ = false;
  std::atomic<bool> used_ssh_ = false;
  std::mutex mutex_;
  bool fell_back_ = false;
  std::vector<std::string> unstarted_;  // the nodes that are for the first step
  std::set<std::string> unclaimed_;     // and once that has started
  std::shared_ptr<launch::Step> step_;
};

}  // namespace rdcp::cli
