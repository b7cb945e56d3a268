// A gather is an ordinary copy from each host, a few at a time, each with a thread for its
// Controller.
#include <sys/stat.h>

#include <condition_variable>
#include <filesystem>
#include <thread>

#include "../retries.hpp"
#include "cluster.hpp"
#include "rdcp/fs/expand.hpp"

namespace rdcp::cli {
namespace {

// Enough to fill one host's link and disk, and to hide the logins.
constexpr std::size_t kMostAtOnce = 8;

// What the copies have in common. `mutex` guards the rest.
struct Board {
  View& view;
  State state;
  Time started = Clock::now();
  std::mutex mutex;
  std::condition_variable changed;
  std::set<std::string> told;
  std::size_t next_node = 0;
  std::size_t workers = 0;
  bool stuck = false;

  double seconds() const { return std::chrono::duration<double>(Clock::now() - started).count(); }
};

// Shows one host's copy as a part of the whole; or with no node, what concerns them all.
class NodeView final : public View {
 public:
  NodeView(Board& board, NodeState* node) : board_(board), node_(node) {}

  void change(const wire::Change& change, const std::string& /*node*/) override {
    wire::Change below = change;
    below.path = change.path == "." ? node_->host : node_->host + '/' + change.path;
    if (!change.linked_to.empty()) below.linked_to.insert(0, node_->host + '/');
    const std::lock_guard lock(board_.mutex);
    board_.view.change(below, node_->host);
  }

  // A notice about the lanes would be much the same for every host.
  void problem(const std::string& host, const Error& problem) override {
    const std::lock_guard lock(board_.mutex);
    const bool notice = problem.status == Status::ok;
    if (notice && host.empty() && !board_.told.insert(problem.operation).second) return;
    if (!notice && node_ != nullptr) node_->error = problem.message();
    if (problem.status == Status::interrupted && host.empty()) return;
    board_.view.problem(host, problem);
  }

  void shell_message(const std::string& line) override {
    const std::lock_guard lock(board_.mutex);
    board_.view.shell_message(line);
  }

  void progress(const State& state) override {
    const std::lock_guard lock(board_.mutex);
    note(state);
  }

  void summary(const State& state, Status status) override {
    const std::lock_guard lock(board_.mutex);
    note(state);
    State& all = board_.state;
    for (std::size_t lane = 0; lane < state.all_lanes.size(); ++lane) {
      all.all_lanes.push_back(state.all_lanes[lane]);
      all.sender.lane_bytes.push_back(state.bytes_on(lane));
    }
    all.sender.bytes_saved += state.sender.bytes_saved;
    all.sender.bytes_mapped += state.sender.bytes_mapped;
    all.receiver.bytes_mapped += state.receiver.bytes_mapped;
    if (status == Status::interrupted && node_->error == "interrupted") return;
    node_->status = status;
    node_->stage = ran_to_the_end(status) && status != Status::partial ? NodeState::Stage::done
                                                                       : NodeState::Stage::failed;
    node_->seconds = board_.seconds();
    board_.view.node_over(*node_);
  }

  // A copy from one host has neither.
  void offer(const wire::Exports::Export& /*offered*/) override {}
  void node_over(const NodeState& /*node*/) override {}

 private:
  void note(const State& state) {
    node_->stage = NodeState::Stage::copying;
    node_->files = state.receiver.files;
    node_->bytes_done = state.bytes_done();
    node_->bytes_received = State::bytes_of(state.receiver);
    if (!state.lanes) return;
    node_->transport = state.transport();
    State& all = board_.state;
    all.lanes = state.lanes;
    all.back_end = state.back_end;
    all.by_srun = state.by_srun;
    if (all.fallback_reason.empty()) all.fallback_reason = state.fallback_reason;
  }

  Board& board_;
  NodeState* node_;
};

// Each copy makes its own path, so the limit of one new level is kept here.
void check_destination(const Command& command) {
  std::filesystem::path path = std::filesystem::absolute(command.destination.path);
  if (!path.has_filename()) path = path.parent_path();
  struct stat found {};
  if (::stat((path / "").c_str(), &found) == 0) return;
  if (errno == ENOENT && (command.copy.mkpath || ::stat(path.parent_path().c_str(), &found) == 0))
    return;
  const bool missing = errno == ENOENT;
  throw system_error(missing ? Status::storage : Status::selection, "cannot gather into")
      .on(command.destination.path)
      .hint(missing ? "--mkpath makes the missing directories" : "");
}

Command command_for(Command command, const std::string& host) {
  command.source = command.source.on(host);
  // Each is an earlier gather's destination.
  for (std::string& base : command.copy.link_dest) {
    base = std::filesystem::absolute(command.destination.path) / fs::expand_home(base) / host;
  }
  command.destination.path = std::filesystem::path(command.destination.path) / host / "";
  command.copy.mkpath = command.copy.gathered = true;
  command.notices.clear();
  return command;
}

void work(Board& board, const Command& command, const Setting& shared) {
  std::unique_lock lock(board.mutex);
  while (board.next_node < board.state.nodes.size() && !is_readable(shared.signal_fd)) {
    NodeState& node = board.state.nodes[board.next_node++];
    lock.unlock();
    NodeView view(board, &node);
    const Ending ending = copy_with_retries(
        command_for(command, node.host), {shared.launcher, view, shared.printer, shared.signal_fd});
    lock.lock();
    board.stuck = board.stuck || ending.stuck;
  }
  --board.workers;
  board.changed.notify_all();
}

}  // namespace

Ending gather(const Command& command, View& view, Printer& printer, int signal_fd) {
  check_destination(command);
  Board board{view};
  for (const std::string& host : command.source.hosts) board.state.nodes.push_back({host});
  board.workers = std::min(kMostAtOnce, board.state.nodes.size());
  NodeView common(board, nullptr);
  Launcher launcher(command, common, signal_fd, static_cast<std::uint32_t>(board.workers));
  const Setting setting{launcher, common, printer, signal_fd};
  for (const Error& notice : command.notices) view.problem("", notice);

  std::vector<std::jthread> threads;
  for (std::size_t left = board.workers; left > 0; --left) {
    threads.emplace_back([&] { work(board, command, setting); });
  }
  std::unique_lock lock(board.mutex);
  const auto is_copying = [](const NodeState& node) {
    return node.stage == NodeState::Stage::copying;
  };
  State& state = board.state;
  while (
      !board.changed.wait_for(lock, wire::kHeartbeatPeriod, [&] { return board.workers == 0; })) {
    state.seconds = board.seconds();
    state.add_up_nodes();
    // Until then the terminal may be ssh's.
    if (std::any_of(state.nodes.begin(), state.nodes.end(), is_copying) && !printer.behind()) {
      view.progress(state);
    }
  }

  Ending ending{.stuck = board.stuck};
  if (!std::all_of(state.nodes.begin(), state.nodes.end(), std::mem_fn(&NodeState::over))) {
    ending.fatal = {"", Error(Status::interrupted, "interrupted").hint(kRunAgain)};
  }
  state.seconds = board.seconds();
  show_result(command, state, ending, view);
  return ending;
}

}  // namespace rdcp::cli
