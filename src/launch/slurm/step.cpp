#include "step.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "rdcp/base/host_list.hpp"

namespace rdcp::launch {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kReportMark = "rdcp-task";

std::string own_path() { return std::filesystem::read_symlink("/proc/self/exe"); }

// A task's shell prints its node when it starts, and again with the status when rdcp has exited.
struct TaskReport {
  std::string node;
  std::optional<int> status;
};

// The report may come after a label, or after what a wrapper has printed.
TaskReport parse_report(const std::string& line) {
  std::istringstream words(line.substr(std::min(line.find(kReportMark), line.size())));
  TaskReport report;
  words >> report.node >> report.node;
  if (int status = 0; words >> status) report.status = status;
  return report;
}

void take_key_from(const std::string& line, TaskListener& listener) {
  std::istringstream words(line.substr(std::min(line.find(kKeyMark), line.size())));
  std::string node;
  if (std::string key; words >> node >> node >> key) listener.expect(node, key);
}

// srun takes these variables as options. They hold what the job has asked for its own tasks, which
// contradicts one task on each of some nodes, or holds that task to a few of the job's CPUs.
std::vector<std::string_view> requests_of_job() {
  return {"SLURM_CPUS_PER_",   "SRUN_CPUS_PER_", "SLURM_NTASKS_PER_", "SLURM_GPU",
          "SLURM_MEM_PER_GPU", "SLURM_GRES",     "SLURM_TRES_",       "SLURM_CPU_BIND",
          "SLURM_MEM_BIND",    "SLURM_HINT",     "SLURM_THREADS",     "SLURM_EXACT",
          "SLURM_EXCLUSIVE",   "SLURM_HOSTFILE"};
}

// The script ends with an echo, so srun sees every task succeed.
std::vector<std::string> srun_command(const StepRequest& request,
                                      const std::vector<std::string>& nodes) {
  const std::string script =
      fmt::format("echo {0} $SLURMD_NODENAME; ({1} --call-back); echo {0} $SLURMD_NODENAME $?",
                  kReportMark, request.program.empty() ? "\"$0\"" : request.program);
  // Many of these only undo what the job's options or the site's defaults might say.
  return {"srun",
          "--job-name=rdcp",
          "--quiet",
          "--overlap",
          "--nodelist=" + fold_hosts(nodes),
          fmt::format("--nodes={}", nodes.size()),
          fmt::format("--ntasks={}", nodes.size()),
          "--ntasks-per-node=1",
          "--distribution=cyclic",
          "--cpu-bind=none",
          "--gres=none",
          "--mpi=none",
          "--no-kill",
          "--kill-on-bad-exit=0",
          "--wait=0",
          "--export=ALL",
          "--chdir=/",
          "--input=all",
          "--output=all",
          "--error=all",
          "/bin/sh",
          "-c",
          script,
          request.program.empty() ? own_path() : "sh"};
}

Error never_started() {
  return Error(Status::start, "srun did not start rdcp")
      .hint("sinfo -R lists the nodes that are down; --launcher=ssh logs in instead");
}

}  // namespace

Step::Step(StepRequest request) : request_(std::move(request)), thread_([this] { run(); }) {}

Step::~Step() {
  closing_ = true;
  bell_.ring();
  thread_.join();
}

std::unique_ptr<TlsStream> Step::claim(const std::string& node) {
  const std::lock_guard lock(mutex_);
  auto found = calls_.extract(node);
  if (!found && final_error_) throw Error(*final_error_);
  if (!found) return nullptr;
  if (Error* error = std::get_if<Error>(&found.mapped())) throw std::move(*error);
  return std::move(std::get<0>(found.mapped()));
}

std::vector<std::string> Step::take_messages() {
  const std::lock_guard lock(mutex_);
  return std::exchange(messages_, {});
}

void Step::publish(TaskCalls calls) {
  const std::lock_guard lock(mutex_);
  calls_.merge(calls);
}

void Step::queue_messages(std::vector<std::string> lines) {
  constexpr std::size_t kMostHeld = 10'000;
  // srun prints this for --cpu-bind=none on a cluster without CPU binding, even with --quiet.
  std::erase(lines, "srun: cluster configuration lacks support for cpu binding");
  const std::lock_guard lock(mutex_);
  if (messages_.size() < kMostHeld) std::ranges::move(lines, back_inserter(messages_));
}

void Step::run() {
  Error failure = never_started();
  try {
    std::optional<std::set<std::string>> reached = run_srun(request_.nodes);
    if (reached && request_.nodes.size() > 1) {
      if (reached->empty()) reached = nodes_still_in_job();
      std::vector<std::string> alive;
      TaskCalls dead;
      for (const std::string& node : request_.nodes) {
        reached->contains(node) ? alive.push_back(node) : void(dead.emplace(node, never_started()));
      }
      if (!alive.empty() && !dead.empty()) {
        publish(std::move(dead));
        run_srun(alive);
      }
    }
  } catch (...) {
    failure = current_error();
    failure.remedy = "--launcher=ssh logs in instead";
  }
  const std::lock_guard lock(mutex_);
  final_error_ = std::move(failure);
}

std::optional<std::set<std::string>> Step::run_srun(const std::vector<std::string>& nodes) {
  std::optional<TaskListener> listener(std::in_place, nodes, request_.ports);
  Child srun(srun_command(request_, nodes), true, requests_of_job());
  Child::Pipes pipes = srun.take_pipes();
  const std::string invitation = listener->invitation().line();
  std::ignore = ::write(pipes.input.get(), invitation.data(), invitation.size());
  pipes.input = Fd();
  LineReader output(std::move(pipes.output));
  LineReader errors(std::move(pipes.errors));

  std::set<std::string> awaited(nodes.begin(), nodes.end());
  std::set<std::string> reached;
  TaskCalls held;
  std::optional<Time> held_until;
  bool released = false;
  for (PollSet set; !closing_; set.wait(100ms)) {
    const bool exited = srun.wait_until(Clock::now()).has_value();
    queue_messages(errors.take(exited));
    TaskCalls arrived;
    const std::vector<std::string> lines = output.take(exited);
    if (listener) {
      for (const std::string& line : lines) take_key_from(line, *listener);
      for (auto& [node, stream] : listener->take_calls()) arrived.emplace(node, std::move(stream));
    }
    for (const std::string& line : lines) {
      const TaskReport report = parse_report(line);
      if (line.find(kReportMark) != std::string::npos) reached.insert(report.node);
      if (report.status) arrived.emplace(report.node, explain_exit(*report.status));
    }
    std::erase_if(arrived, [&](const auto& call) { return awaited.erase(call.first) == 0; });
    held.merge(arrived);
    if (!held.empty() && !held_until) held_until = Clock::now() + 5s;
    released = released || awaited.empty() || reached.size() == nodes.size() ||
               (held_until && Clock::now() > *held_until);
    if (released) publish(std::exchange(held, {}));
    if (exited) return released ? std::nullopt : std::optional(reached);
    if (awaited.empty()) listener.reset();
    if (listener) listener->watch(set);
    output.watch(set);
    errors.watch(set);
    set.add(bell_.fd());
  }
  // Tasks exit when their connections close, and Slurm then counts the step as completed.
  held.clear();
  listener.reset();
  {
    const std::lock_guard lock(mutex_);
    calls_.clear();
  }
  srun.wait_until(Clock::now() + 2s);
  return std::nullopt;
}

Error Step::explain_exit(int status) const {
  return explain_shell_status(status, request_.program.empty() ? own_path() : request_.program)
      .value_or(Error(Status::start, "rdcp did not start")
                    .because(fmt::format("its task ended with status {}", status))
                    .hint("--launcher=ssh logs in instead"));
}

// A job that was submitted with --no-kill outlives a node, and its variables are then out of date.
std::set<std::string> Step::nodes_still_in_job() {
  const char* job = std::getenv("SLURM_JOB_ID");
  Child squeue(
      {"squeue", "--noheader", "--format=%N", fmt::format("--jobs={}", job != nullptr ? job : "")},
      true);
  const Child::Pipes pipes = squeue.take_pipes();
  std::string list;
  std::array<char, 4 * kKiB> buffer{};
  for (PollSet set; !closing_;) {
    set.add(pipes.output.get());
    set.add(bell_.fd());
    set.wait();
    if (!set.was_ready(pipes.output.get())) continue;
    const ssize_t got = ::read(pipes.output.get(), buffer.data(), buffer.size());
    if (got <= 0) break;
    list.append(buffer.data(), static_cast<std::size_t>(got));
  }
  return nodes_in(list.substr(0, list.find('\n')));
}

std::shared_ptr<Step> start_step(StepRequest request) {
  return std::make_shared<Step>(std::move(request));
}

}  // namespace rdcp::launch
