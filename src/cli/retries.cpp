#include "retries.hpp"

#include <fmt/core.h>

#include "hazard.hpp"

namespace rdcp::cli {
namespace {

using namespace std::chrono_literals;

void adapt_to_what_was_done(Command& command) {
  wire::CopyOptions& copy = command.copy;
  command.notices.clear();
  command.unattended = true;
  if (copy.deletion != wire::Deletion::none && copy.max_delete > 0U) {
    copy.max_delete = 0;
    command.notices.push_back(Error(Status::ok, "going on with --max-delete=0")
                                  .because("the count was lost with the connection"));
  }
}

// Long enough at first for the old remote end to let go of its partial files, and later for a
// restart.
std::chrono::seconds pause_before(std::uint32_t retry) {
  constexpr std::array kPauses{1s, 5s, 20s, 60s};
  return kPauses.at(std::min<std::size_t>(retry, kPauses.size()) - 1);
}

// False if the user interrupts.
bool sleep_for(Duration pause, int signal_fd) {
  PollSet set;
  for (const Time until = Clock::now() + pause; Clock::now() < until;) {
    set.add(signal_fd);
    set.wait(until - Clock::now());
    if (set.was_ready(signal_fd)) return false;
  }
  return true;
}

// The furthest that any try has come.
class Record {
 public:
  // Returns whether the latest try has come further.
  bool is_broken_by(const State& state) {
    const wire::FileTally& files = state.receiver.files;
    const std::uint64_t skipped =
        files.bytes_total - std::min(files.bytes_needed, files.bytes_total);
    const Record before = *this;
    files_ = std::max(files_, files.copied + files.linked);
    bytes_ = std::max(bytes_, skipped + state.bytes_done());
    return files_ > before.files_ || bytes_ > before.bytes_;
  }

 private:
  std::uint64_t files_ = 0;
  std::uint64_t bytes_ = 0;  // that are at the destination, however they came there
};

}  // namespace

Ending copy_with_retries(Command command, const Setting& setting) {
  View& view = setting.view;
  const Time started = Clock::now();
  State state{.local = command.local(),
              .by_daemon = command.source.by_daemon() || command.destination.by_daemon()};
  const auto attempt = [&] { return run_controller(command, setting, state, started); };

  Ending ending = attempt();
  Status of_the_loss = ending.status();
  Record record;
  for (std::uint32_t retry = 1; ending.fatal; ++retry) {
    // Only the tries that get no further count, so a long copy outlives any number of breaks.
    if (record.is_broken_by(state)) retry = 1;
    const bool due = ending.lost && retry <= command.retries;
    const std::optional<Hazard> hazard = hazard_of_repeating(command, ending);
    if (hazard && due)
      view.problem("", Error(Status::ok, "not reconnecting").because(hazard->cause));
    if (hazard && ending.began) correct_advice(ending.fatal->error, *hazard);
    if (hazard || !due) break;

    Error notice = ending.fatal->error;
    notice.status = Status::ok;
    notice.remedy = fmt::format("reconnecting in {} s, try {} of {}", pause_before(retry).count(),
                                retry, command.retries);
    view.problem(ending.fatal->host, notice);
    if (!sleep_for(pause_before(retry), setting.signal_fd)) {
      ending = {.fatal = {{"", Error(Status::interrupted, "interrupted").hint(kRunAgain)}}};
      break;
    }
    adapt_to_what_was_done(command);
    state.reconnect(command.copy);
    ending = attempt();
    if (ending.began) {
      of_the_loss = ending.status();
    } else if (ending.status() != Status::interrupted) {
      // The status stays that of the lost connection, as it is without retries.
      ending.lost = !ending.stuck;
      ending.fatal->error.status = of_the_loss;
    }
  }

  if (ending.fatal) view.problem(ending.fatal->host, ending.fatal->error);
  state.seconds = std::chrono::duration<double>(Clock::now() - started).count();
  view.summary(state, ending.status());
  return ending;
}

}  // namespace rdcp::cli
