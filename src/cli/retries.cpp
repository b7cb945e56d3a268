#include "retries.hpp"

#include <fmt/core.h>

namespace rdcp::cli {
namespace {

using namespace std::chrono_literals;

// Empty unless to run the command again is to do something else than the user asked for.
const char* why_not_again(const Command& command, const Ending& ending) {
  const wire::CopyOptions& copy = command.copy;
  if (copy.remove_source_files && copy.deletion != wire::Deletion::none) {
    return "--delete would remove the copies of the sources that have gone";
  }
  if (copy.remove_source_files && copy.manifest) {
    return "the manifest would lack the sources that have gone";
  }
  if (copy.inplace && (copy.update || copy.ignore_existing || copy.size_only)) {
    return "a file that --inplace has half written would be skipped";
  }
  if (ending.one_empty_directory) return "the destination may now mean something else";
  return nullptr;
}

void adapt_to_what_was_done(Command& command) {
  wire::CopyOptions& copy = command.copy;
  command.notices.clear();
  command.unattended = true;
  if (copy.remove_source_files) copy.ignore_missing_args = true;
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

}  // namespace

Ending copy_with_retries(Command command, View& view, Printer& printer, int signal_fd) {
  const config::Site site = config::read_site_file();
  const Time started = Clock::now();
  State state{.local = command.local(),
              .by_daemon = command.source.by_daemon() || command.destination.by_daemon()};
  const auto attempt = [&] {
    auto controller =
        std::make_unique<Controller>(command, site, state, started, view, printer, signal_fd);
    Ending ending = controller->run();
    if (ending.stuck) (void)controller.release();  // NOLINT: the process exits before it is missed
    return ending;
  };
  // A stream cannot be had again, and a dry run would repeat its list.
  const bool repeatable = !command.from_stdin && !command.to_stdout && !command.copy.dry_run;

  Ending ending = attempt();
  Ending lost = ending;
  Status of_files = Status::ok;
  for (std::uint32_t retry = 1; ending.lost && repeatable && retry <= command.retries; ++retry) {
    if (const char* cause = why_not_again(command, lost)) {
      view.problem("", Error(Status::ok, "not reconnecting").because(cause));
      break;
    }
    // A source that was missing all along will no longer be noticed.
    if (command.copy.remove_source_files) of_files = graver(of_files, ending.of_files);
    Error notice = ending.fatal->error;
    notice.status = Status::ok;
    notice.remedy = fmt::format("reconnecting in {} s, try {} of {}", pause_before(retry).count(),
                                retry, command.retries);
    view.problem(ending.fatal->host, notice);
    if (!sleep_for(pause_before(retry), signal_fd)) {
      ending = {.fatal = {{"", Error(Status::interrupted, "interrupted").hint(kRunAgain)}}};
      break;
    }
    adapt_to_what_was_done(command);
    state.reconnect();
    ending = attempt();
    ending.of_files = graver(ending.of_files, of_files);
    if (ending.began) {
      lost = ending;
    } else if (ending.status() != Status::interrupted) {
      // The status stays that of the lost connection, as it is without retries.
      ending.lost = !ending.stuck;
      ending.fatal->error.status = lost.status();
    }
  }

  if (ending.fatal) view.problem(ending.fatal->host, ending.fatal->error);
  state.seconds = std::chrono::duration<double>(Clock::now() - started).count();
  view.summary(state, ending.status());
  return ending;
}

}  // namespace rdcp::cli
