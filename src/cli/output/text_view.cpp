#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>

#include "rdcp/base/text.hpp"
#include "view.hpp"

namespace rdcp::cli {
namespace {

using wire::Transport;

std::string counted(std::uint64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string rate_text(double bytes_per_second) {
  return format_bytes(static_cast<std::uint64_t>(bytes_per_second)) + "/s";
}

std::string clock_text(double seconds) {
  const auto whole = std::lround(std::min(seconds, 1e9));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

const char* transport_text(const State& state) {
  if (state.local) return "local";
  return state.transport() == Transport::rdma  ? "RDMA"
         : state.transport() == Transport::tcp ? "TCP"
                                               : "ssh";
}

std::string route_text(const State& state) {
  if (state.local) return "locally";
  if (state.transport() == Transport::tunnel) {
    return state.lanes && state.lanes->small_job
               ? "through ssh (too little to need lanes), encrypted"
               : "through ssh, encrypted";
  }
  const std::vector<wire::LinkInfo>& links = state.lanes->links;
  const std::string device = links.empty() ? "" : printable(links.front().device);
  return fmt::format("over {} ({}{}{}), {}", transport_text(state), device,
                     device.empty() ? "" : ", ", counted(links.size(), "lane"),
                     state.encrypted()
                         ? "encrypted"
                         : fmt::format("not encrypted, checked by {}", name_of(state.seal())));
}

std::string closing_line(const State& state) {
  const wire::FileTally& files = state.receiver.files;
  const std::uint64_t bytes = State::bytes_of(state.sender);
  std::string line = "Copied no files";
  if (files.copied > 0) {
    line = fmt::format("Copied {}, {} in {:.1f} s ({}) {}", counted(files.copied, "file"),
                       format_bytes(bytes), state.seconds,
                       rate_text(static_cast<double>(bytes) / state.seconds), route_text(state));
  }
  if (state.sender.bytes_mapped + state.receiver.bytes_mapped > 0) {
    line +=
        fmt::format("; file-backed: {} read, {} written", format_bytes(state.sender.bytes_mapped),
                    format_bytes(state.receiver.bytes_mapped));
  }
  if (files.skipped > 0) line += fmt::format("; {} up to date", files.skipped);
  if (files.failed > 0) line += fmt::format("; {} failed", files.failed);
  if (files.copied > 0 && state.lanes && state.lanes->plan.cramped) {
    line += "; more locked memory (ulimit -l) would allow larger buffers";
  }
  return line + '\n';
}

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

bool is_capable_terminal(int fd) {
  const char* terminal = std::getenv("TERM");
  return ::isatty(fd) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

class TextView final : public View {
 public:
  TextView(Display display, Printer& printer)
      : display_(display),
        printer_(printer),
        terminal_(!display.json && ::isatty(STDOUT_FILENO) != 0),
        live_(terminal_ && is_capable_terminal(STDOUT_FILENO)),
        colour_(is_capable_terminal(STDERR_FILENO) && !is_set("NO_COLOR")) {}

  void change(const wire::Change& change) override {
    const bool directory = change.kind == wire::Kind::directory;
    if (change.action != wire::Change::Action::copied && !directory) return;
    std::string line = printable(change.path);
    if (directory) line += '/';
    if (change.kind == wire::Kind::link) line += " -> " + printable(change.target);
    print(STDOUT_FILENO, line + '\n');
  }

  void problem(const std::string& host, const Error& problem) override {
    const bool warning = problem.status == Status::ok;
    if (warning && display_.quiet) return;
    std::string text = (host.empty() ? "" : host + ": ") + problem.message();
    if (!problem.remedy.empty()) text += " (" + problem.remedy + ')';
    const char* name = !colour_  ? "rdcp:"
                       : warning ? "\x1b[33mrdcp:\x1b[0m"
                                 : "\x1b[1;31mrdcp:\x1b[0m";
    print(STDERR_FILENO, fmt::format("{} {}\n", name, printable(text)));
  }

  void shell_message(const std::string& line) override {
    print(STDERR_FILENO, printable(line) + '\n');
  }

  void progress(const State& state) override {
    if (display_.quiet || (!live_ && !display_.progress)) return;
    if (state.seconds < shown_at_ + (live_ ? 0.2 : 1.0)) return;
    const std::uint64_t done =
        std::min(State::bytes_of(state.receiver), state.receiver.files.bytes_needed);
    // A moving average over about two seconds, from the first byte on.
    const double elapsed = state.seconds - shown_at_;
    const double recent = static_cast<double>(done - std::min(done, shown_bytes_)) / elapsed;
    rate_ += (recent - rate_) * (rate_ == 0 ? 1 : elapsed / (elapsed + 2));
    shown_at_ = state.seconds;
    shown_bytes_ = done;

    const std::string line = progress_line(state, done, live_ ? columns() - 1 : SIZE_MAX);
    printer_.print(STDOUT_FILENO, live_ ? '\r' + line + "\x1b[K" : line + '\n');
    line_shown_ = live_;
  }

  void summary(const State& state, Status status) override {
    const bool ran =
        status == Status::ok || status == Status::partial || status == Status::vanished;
    const bool wanted = !display_.quiet && (terminal_ || display_.verbose || display_.progress);
    print(STDOUT_FILENO, ran && wanted ? closing_line(state) : "");
  }

 private:
  static std::size_t columns() {
    winsize size{};
    return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  }

  // A narrow terminal loses the least useful parts first.
  std::string progress_line(const State& state, std::uint64_t done, std::size_t width) const {
    const wire::FileTally& files = state.receiver.files;
    if (!state.lanes) {
      return fmt::format("Comparing: {} so far", counted(files.needed + files.skipped, "file"))
          .substr(0, width);
    }
    const char* more = files.complete ? "" : "+";
    const std::string bytes =
        fmt::format("{}/{}{}", format_bytes(done), format_bytes(files.bytes_needed), more);
    const std::string count = fmt::format("  {}/{}{} files", files.copied, files.needed, more);
    const std::string left =
        files.complete && rate_ >= 1
            ? "  " + clock_text(static_cast<double>(files.bytes_needed - done) / rate_) + " left"
            : "";
    const std::string rate = "  " + rate_text(rate_);
    const std::string transport = std::string("  ") + transport_text(state);
    std::string line = bytes + count + rate + left + transport;
    if (line.size() > width) line = bytes + rate + left + transport;
    return line.substr(0, width);
  }

  void print(int fd, std::string text) {
    if (std::exchange(line_shown_, false)) printer_.print(STDOUT_FILENO, "\r\x1b[K");
    if (!text.empty()) printer_.print(fd, std::move(text));
  }

  Display display_;
  Printer& printer_;
  bool terminal_;
  bool live_;
  bool colour_;
  bool line_shown_ = false;
  double shown_at_ = 0;
  std::uint64_t shown_bytes_ = 0;
  double rate_ = 0;
};

}  // namespace

std::unique_ptr<View> make_text_view(Display display, Printer& printer) {
  return std::make_unique<TextView>(display, printer);
}

}  // namespace rdcp::cli
