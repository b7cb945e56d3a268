// What Slurm's variables say, by srun(1) and sbatch(1).
#include "rdcp/base/host_list.hpp"
#include "rdcp/launch/slurm.hpp"

namespace rdcp::launch {

std::set<std::string> nodes_in(std::string_view list) {
  constexpr std::size_t kMostInAJob = 1U << 17U;
  try {
    const std::vector<std::string> nodes = expand_hosts(list, kMostInAJob);
    return {nodes.begin(), nodes.end()};
  } catch (const Error&) {
    return {};  // then no host is known to be the job's, and a copy need not care
  }
}

std::set<std::string> nodes_of_job() {
  const char* list = std::getenv("SLURM_JOB_NODELIST");
  return nodes_in(list != nullptr && std::getenv("SLURM_JOB_ID") != nullptr ? list : "");
}

bool is_task_of_step() {
  constexpr std::uint64_t kFirstSpecialStep = 0xfffffff0;  // slurm.h reserves these numbers
  const char* step = std::getenv("SLURM_STEP_ID");
  return step != nullptr && std::strtoull(step, nullptr, 10) < kFirstSpecialStep;
}

}  // namespace rdcp::launch
