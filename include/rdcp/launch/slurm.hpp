// Starting the remote ends as the tasks of one step of a Slurm job. srun gives every task the same
// standard input, so that carries only a secret and a port, and each task calls the client back.
#pragma once

#include <set>

#include "rdcp/launch/launched.hpp"

namespace rdcp::launch {

// Of a list that Slurm has written. Empty if it is none.
std::set<std::string> nodes_in(std::string_view list);
// The nodes of the job that this process is in. Empty outside one.
std::set<std::string> nodes_of_job();
// srun has started this process, which is then neither a batch script nor salloc's shell.
bool is_task_of_step();

struct StepRequest {
  std::vector<std::string> nodes;
  std::string program;    // a shell command that starts rdcp there; empty for this very file
  wire::PortRange ports;  // for the calls
};

class Step;
// It ends with its last holder, and the end of each of its tasks is one.
std::shared_ptr<Step> start_step(StepRequest request);

// Gives another way to start an end whose task will never call, or throws.
using Fallback = std::function<std::unique_ptr<Launched>(Error why)>;
// Once for each node, from any thread.
std::unique_ptr<Launched> launch_by_srun(std::shared_ptr<Step> step, const std::string& node,
                                         Fallback fallback);

// In a task. It returns when the Coordinator has a use for it, however long that takes.
struct CalledBack {
  std::unique_ptr<wire::Stream> stream;
  std::string own_address;
};
CalledBack call_back(int stop_fd);

}  // namespace rdcp::launch
