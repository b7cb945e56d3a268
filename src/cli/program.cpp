#include "rdcp/cli/program.hpp"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "controller.hpp"
#include "rdcp/base/host.hpp"
#include "rdcp/engine/end.hpp"

namespace rdcp::cli {
namespace {

using namespace std::chrono_literals;

void prepare_process() {
  // With a standard stream closed, the first file opened would take its place. What stands in for
  // it is open the wrong way, so that using it still fails.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0)
      (void)::open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  (void)std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, ssh's status is lost
  raise_limits();
}

// Call it before there are threads, which inherit the mask. Until then an interrupt just ends the
// process, as it should while a list is being read.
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

Status run(const Command& command, View& view, Printer& printer, int signal_fd) {
  Controller controller(command, view, printer, signal_fd);
  const Status status = controller.run();
  if (!drain(printer, signal_fd) || controller.stuck()) std::_Exit(static_cast<int>(status));
  return status;
}

// A list on another host is first pulled from there, by a login of its own.
void read_remote_file_list(Command& command, Printer& printer, int signal_fd) {
  const Location& list = *command.files_from;
  std::string path = std::filesystem::temp_directory_path() / "rdcp-list-XXXXXX";
  if (!Fd(::mkstemp(path.data()))) throw system_error(Status::storage, "cannot create").on(path);
  const Handle<const char, unlink> temporary(path.c_str());
  const Command pull{.source = list,
                     .operands = {{list.path}, {}},
                     .destination = {.path = path},
                     .copy = {.copy_links = true, .ignore_times = true, .partial = false},
                     .lanes = {.transport = wire::Transport::tunnel},
                     .shell = command.shell,
                     .program = command.program,
                     .timeout_seconds = command.timeout_seconds};
  const Status status = run(pull, *make_text_view({.quiet = true}, printer), printer, signal_fd);
  if (status != Status::ok) {
    throw Error(ran_to_the_end(status) ? Status::usage : status, "cannot read the list")
        .on(list.host + ':' + list.path);
  }
  read_file_list(path, command);
}

Status copy(Command& command, Printer& printer, int signal_fd) {
  if (command.files_from && command.files_from->remote())
    read_remote_file_list(command, printer, signal_fd);
  return run(command, *make_view(command.display, printer), printer, signal_fd);
}

Status perform(Command& command, Printer& printer, int signal_fd) {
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
  try {
    Command command = parse_command(arguments);
    if (command.task == Command::Task::copy && command.files_from &&
        !command.files_from->remote()) {
      read_file_list(command.files_from->path, command);
    }
    const Fd signals = catch_interrupts();
    Printer printer;
    return static_cast<int>(perform(command, printer, signals.get()));
  } catch (...) {
    // The command line may not have been understood, but a script that asked for JSON needs it.
    const auto options_end = std::find(arguments.begin(), arguments.end(), "--");
    const bool json = std::find(arguments.begin(), options_end, "--json") != options_end;
    const Error error = current_error();
    Printer printer;
    const std::unique_ptr<View> view = make_view({.json = json}, printer);
    view->problem("", error);
    view->summary({.local = true}, error.status);
    return static_cast<int>(error.status);
  }
}

}  // namespace rdcp::cli
