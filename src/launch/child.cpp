#include "child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "rdcp/base/error.hpp"

namespace rdcp::launch {
namespace {

using namespace std::chrono_literals;

struct Pipe {
  Pipe() {
    std::array<int, 2> fds{};
    if (::pipe2(fds.data(), O_CLOEXEC) != 0)
      throw system_error(Status::start, "cannot make a pipe");
    read = Fd(fds[0]);
    write = Fd(fds[1]);
  }

  Fd read;
  Fd write;
};

bool has_terminal_open(const std::string& pid) {
  const std::filesystem::path process = "/proc/" + pid;
  std::error_code gone;
  for (std::filesystem::directory_iterator fd(process / "fd", gone); fd != end(fd);
       fd.increment(gone)) {
    if (std::filesystem::read_symlink(*fd, gone) == "/dev/tty") return true;
  }
  std::ifstream children(process / "task" / pid / "children");
  for (std::string child; children >> child;) {
    if (has_terminal_open(child)) return true;
  }
  return false;
}

}  // namespace

Child::Child(const std::vector<std::string>& arguments, bool own_group,
             const std::vector<std::string_view>& withheld) {
  Pipe input;
  Pipe output;
  Pipe errors;
  posix_spawn_file_actions_t actions_storage;
  ::posix_spawn_file_actions_init(&actions_storage);
  const Handle<posix_spawn_file_actions_t, posix_spawn_file_actions_destroy> actions(
      &actions_storage);
  ::posix_spawn_file_actions_adddup2(actions.get(), input.read.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(actions.get(), output.write.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(actions.get(), errors.write.get(), STDERR_FILENO);

  // This process blocks and ignores signals that the child must not.
  posix_spawnattr_t attributes_storage;
  ::posix_spawnattr_init(&attributes_storage);
  const Handle<posix_spawnattr_t, posix_spawnattr_destroy> attributes(&attributes_storage);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(attributes.get(), &signals);
  ::sigaddset(&signals, SIGPIPE);
  ::sigaddset(&signals, SIGXFSZ);
  ::posix_spawnattr_setsigdefault(attributes.get(), &signals);
  ::posix_spawnattr_setflags(attributes.get(), POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                   (own_group ? POSIX_SPAWN_SETPGROUP : 0));

  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const auto names_it = [text = std::string_view(*variable)](std::string_view start) {
      return text.starts_with(start);
    };
    if (std::ranges::none_of(withheld, names_it)) variables.push_back(*variable);
  }
  variables.push_back(nullptr);
  const int error = ::posix_spawnp(&pid_, argv[0], actions.get(), attributes.get(), argv.data(),
                                   variables.data());
  if (error != 0) {
    throw Error(Status::start, "cannot run")
        .on(arguments.front())
        .because(error)
        .hint("install it, or name another remote shell with -e");
  }
  pipes_ = {std::move(input.write), std::move(output.read), std::move(errors.read)};
}

std::optional<int> Child::wait_until(Time deadline) {
  while (!status_) {
    int status = 0;
    if (::waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
    if (status_ || Clock::now() >= deadline) break;
    std::this_thread::sleep_for(500us);
  }
  return status_;
}

void Child::end() {
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (wait_until(Clock::now())) return;
    ::kill(pid_, signal);
    wait_until(Clock::now() + 150ms);
  }
}

bool Child::uses_terminal() const { return !status_ && has_terminal_open(std::to_string(pid_)); }

std::vector<std::string> LineReader::take(bool last) {
  constexpr std::size_t kLongestLine = 4 * kKiB;
  std::vector<std::string> lines;
  if (!pipe_) return lines;
  // The buffer is as large as a pipe, so one call after the child's exit reads all that is left.
  std::array<char, 64 * kKiB> buffer;  // NOLINT: read fills what is used
  const ssize_t got = ::read(pipe_.get(), buffer.data(), buffer.size());
  const auto end_line = [&] {
    if (line_.ends_with('\r')) line_.pop_back();
    if (!line_.empty()) lines.push_back(std::exchange(line_, {}));
  };
  for (const char byte : std::span(buffer).first(static_cast<size_t>(std::max<ssize_t>(got, 0)))) {
    if (byte != '\n') line_ += byte;
    if (byte == '\n' || line_.size() == kLongestLine) end_line();
  }
  if (got == 0 || last) end_line();
  if (got == 0) pipe_ = Fd();
  return lines;
}

}  // namespace rdcp::launch
