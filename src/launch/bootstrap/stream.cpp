#include <fmt/format.h>
#include <sys/utsname.h>

#include "bootstrap.hpp"
#include "install_script.hpp"
#include "rdcp/wire/channel.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::launch {
namespace {

std::string own_machine() {
  utsname system{};
  (void)::uname(&system);
  return fmt::format("{} {}", system.sysname, system.machine);
}

// The newlines end the bytes that were meant for rdcp, even if those stop in the middle of what a
// shell takes for a multibyte character.
std::string script_with_heading() {
  std::string files;
  for (const OwnFile& file : own_files()) {
    files += fmt::format("{} {} {} ", file.name, file.content.bytes().size(), file.sum);
  }
  const std::string script = fmt::format("machine='{}' sum={} files='{}'\n{}", own_machine(),
                                         own_files().front().sum, files, kInstallScript);
  return fmt::format("\n\n\n\n\n\n{} {}\n{}", kBootstrapMark, script.size(), script);
}

std::optional<Error> explain(std::string_view word, const std::string& detail) {
  const auto refusal = [](const std::string& cause, const std::string& remedy) {
    return Error(Status::start,
                 fmt::format("it has no rdcp of protocol {}", wire::kProtocolVersion))
        .because(cause)
        .hint(remedy + "; --rdcp-path names an rdcp that is not on the PATH");
  };
  if (word == "forbidden") {
    return refusal("its /etc/rdcp/rdcp.toml forbids putting this one there",
                   "have release " RDCP_VERSION " installed there");
  }
  if (word == "other-machine") {
    return refusal(fmt::format("this one is for {}, and that host is {}", own_machine(), detail),
                   "unpack the portable release for that architecture there");
  }
  if (word == "cannot-run") {
    return refusal("this one cannot run there: " + detail,
                   "use the portable release, which needs only glibc 2.28, or install rdcp there");
  }
  if (word == "damaged") {
    return refusal("this one did not arrive there whole",
                   "try again, and check that the remote shell passes binary data on");
  }
  if (word == "no-room") {
    return refusal("this one cannot be stored in its home or temporary directories: " + detail,
                   "make room there, or install rdcp there");
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::size_t> BootstrapStream::read(ByteSpan into) {
  const std::optional<std::size_t> got = login_->read(into);
  if (got && stage_ != Stage::started) scan(as_text(into.first(*got)));
  send_unsent();
  return got;
}

std::optional<std::size_t> BootstrapStream::write(ByteView bytes) {
  send_unsent();
  if (stage_ == Stage::installing || !unsent_.empty()) return 0;
  const std::optional<std::size_t> wrote = login_->write(bytes);
  if (wrote && stage_ == Stage::starting) early_bytes_ += as_text(bytes.first(*wrote));
  return wrote;
}

void BootstrapStream::watch(PollSet& set, bool reading, bool writing) const {
  login_->watch(set, reading, !unsent_.empty() || (writing && stage_ != Stage::installing));
}

bool BootstrapStream::uploading() const {
  return stage_ == Stage::installing && Clock::now() - last_upload_ < std::chrono::seconds(1);
}

// The channel that reads this stream limits what may come before the greeting.
void BootstrapStream::scan(std::string_view text) {
  for (const char letter : text) {
    line_ += letter;
    if (letter != '\n') continue;
    std::string line = std::exchange(line_, {});
    if (line.ends_with(wire::kGreeting)) return void(stage_ = Stage::started);
    if (!line.starts_with(kBootstrapMark)) continue;
    line.back() = ' ';
    const std::size_t start = kBootstrapMark.size() + 1;
    const std::size_t end = line.find(' ', start);
    if (end == std::string::npos) continue;
    line.pop_back();
    answer(line.substr(start, end - start), line.substr(std::min(end + 1, line.size())));
    if (stage_ == Stage::started) return;
  }
}

void BootstrapStream::answer(std::string_view word, const std::string& rest) {
  if (stage_ == Stage::starting) {
    if (word != "none") return;
    stage_ = Stage::installing;
    script_ = script_with_heading();
    unsent_ = as_bytes(script_);
  } else if (word == "send") {
    for (const OwnFile& file : own_files()) {
      if (file.name == rest) unsent_ = file.content.bytes();
    }
  } else if (word == "placed") {
    on_placed_(rest);
  } else if (word == "ready") {
    stage_ = Stage::started;
    unsent_ = as_bytes(early_bytes_);
  } else {
    failure_ = explain(word, rest);
  }
}

void BootstrapStream::send_unsent() {
  while (!unsent_.empty()) {
    const std::optional<std::size_t> wrote = login_->write(unsent_);
    if (wrote == 0U) return;
    unsent_ = unsent_.subspan(wrote.value_or(unsent_.size()));
    last_upload_ = Clock::now();
  }
}

}  // namespace rdcp::launch
