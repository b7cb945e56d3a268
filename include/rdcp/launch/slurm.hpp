// Starting the remote ends as the tasks of one step of a Slurm job. srun gives every task the same
// standard input, so that carries only a public key and ports, and each task calls the client back.
#pragma once

#include <set>

#include "rdcp/launch/launched.hpp"

namespace rdcp::launch {

// Expands a node list that Slurm has written. A malformed list gives no nodes.
std::set<std::string> nodes_in(std::string_view list);
// Returns the nodes of the job that this process is in, or none outside a job.
std::set<std::string> nodes_of_job();
// Returns true if srun started this process, and false in a batch script or salloc's shell.
bool is_task_of_step();

struct StepRequest {
  std::vector<std::string> nodes;
  std::string program;    // a shell command that starts rdcp there; empty for this very file
  wire::PortRange ports;  // where the client listens for the tasks
};

class Step;
// The step runs until its last owner is destroyed. Each result of launch_by_srun() is an owner.
std::shared_ptr<Step> start_step(StepRequest request);

// Gives another way to start an end whose task will never call, or throws.
using Fallback = std::function<std::unique_ptr<Launched>(Error why)>;
// Call this once for each node, from any thread.
std::unique_ptr<Launched> launch_by_srun(std::shared_ptr<Step> step, const std::string& node,
                                         Fallback fallback);

// In a task, call_back() connects to the client, and waits without a deadline for its first bytes.
struct CalledBack {
  std::unique_ptr<wire::Stream> stream;
  std::string own_address;
};
CalledBack call_back(int stop_fd);

}  // namespace rdcp::launch
