#include "rdcp/cli/program.hpp"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "controller.hpp"
#include "rdcp/base/host.hpp"
#include "rdcp/engine/end.hpp"

namespace rdcp::cli {
namespace {

using namespace std::chrono_literals;

void prepare_process() {
  // With a standard stream closed, the first file opened would receive the messages.
  for (Fd null(::open("/dev/null", O_RDWR)); null && null.get() <= STDERR_FILENO;) {
    null.release();
    null = Fd(::open("/dev/null", O_RDWR));
  }
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  (void)std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, ssh's status is lost
  raise_limits();
}

// Call it before there are threads, which inherit the mask.
Fd catch_interrupts() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGINT);
  ::sigaddset(&signals, SIGTERM);
  struct sigaction hang_up {};
  ::sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) ::sigaddset(&signals, SIGHUP);  // as under nohup
  Fd fd(::signalfd(-1, &signals, SFD_CLOEXEC));
  if (fd) ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return fd;
}

Status serve(int signal_fd) {
  // Cleaning up takes a moment, unless a thread is stuck in a file system.
  constexpr unsigned kCleanUpSeconds = 10;
  if (::isatty(STDIN_FILENO) != 0) {
    throw Error(Status::usage, "--server is for rdcp's own use, and needs a pipe")
        .hint("if ssh gives it a terminal, add -T to the remote shell");
  }
  wire::StreamChannel channel{Fd(STDIN_FILENO), Fd(STDOUT_FILENO)};
  engine::serve(channel, signal_fd, [] { ::alarm(kCleanUpSeconds); });
  return Status::ok;
}

// Waits for the user's reader, however slow, unless the user has lost patience too.
[[nodiscard]] bool drain(Printer& printer, int signal_fd) {
  while (!printer.drain(Clock::now() + 200ms)) {
    if (is_readable(signal_fd)) return false;
  }
  return true;
}

std::unique_ptr<View> make_view(Display display, Printer& printer) {
  return display.json ? make_json_view(display, printer) : make_text_view(display, printer);
}

Status copy(const Command& command, Printer& printer, int signal_fd) {
  const std::unique_ptr<View> view = make_view(command.display, printer);
  Controller controller(command, *view, printer, signal_fd);
  const Status status = controller.run();
  if (!drain(printer, signal_fd) || controller.stuck()) std::_Exit(static_cast<int>(status));
  return status;
}

Status perform(const Command& command, Printer& printer, int signal_fd) {
  switch (command.task) {
    case Command::Task::copy:
      return copy(command, printer, signal_fd);
    case Command::Task::serve:
      return serve(signal_fd);
    case Command::Task::help:
      printer.print(STDOUT_FILENO, help_text());
      break;
    case Command::Task::version:
      printer.print(STDOUT_FILENO, "rdcp " RDCP_VERSION ", protocol " +
                                       std::to_string(wire::kProtocolVersion) + '\n');
      break;
  }
  return Status::ok;
}

}  // namespace

int run_program(const std::vector<std::string>& arguments) {
  prepare_process();
  const Fd signals = catch_interrupts();
  Printer printer;
  try {
    return static_cast<int>(perform(parse_command(arguments), printer, signals.get()));
  } catch (...) {
    // The command line may not have been understood, but a script that asked for JSON needs it.
    const auto options_end = std::find(arguments.begin(), arguments.end(), "--");
    const bool json = std::find(arguments.begin(), options_end, "--json") != options_end;
    const Error error = current_error();
    const std::unique_ptr<View> view = make_view({.json = json}, printer);
    view->problem("", error);
    view->summary({}, error.status);
    return static_cast<int>(error.status);
  }
}

}  // namespace rdcp::cli
