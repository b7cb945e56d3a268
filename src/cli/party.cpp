#include "party.hpp"

#include <fmt/core.h>

namespace rdcp::cli {

Duration Ending::grace() const {
  using namespace std::chrono_literals;
  return status() == Status::interrupted || status() == Status::timeout ? Duration(500ms) : 5s;
}

void Party::start(Launcher& launcher) {
  end = launcher.start(location, sends);
  send(wire::own_hello());
}

void Party::serve(const Setting& setting, PollSet& set,
                  const std::function<void(wire::Frame)>& take) {
  constexpr int kFramesPerTurn = 256;
  relay_shell_messages(setting);
  int taken = 0;
  for (; taken < kFramesPerTurn; ++taken) {
    std::optional<wire::Frame> frame = channel().receive();
    if (!frame) break;
    silence.renew();
    if (greeted || frame->type == wire::Type::failure) {
      take(std::move(*frame));
      continue;
    }
    hello = wire::decode<wire::Hello>(*frame);
    wire::check_compatible(hello);
    greeted = true;
  }
  if (taken == kFramesPerTurn) set.stay_awake();
  if (channel().ended() && !greeted) throw end->explain_no_start();
  if (channel().ended() && !done) {
    throw Error(Status::protocol, "the connection closed before the copy was complete")
        .hint(kRunAgain);
  }
}

void Party::take_more_reports() {
  if (reports_owed > 0) send(wire::ReportsTaken{std::exchange(reports_owed, 0)});
}

// An end says nothing before its job, and has only to keep reading.
bool Party::feed(const Command& command) {
  const std::size_t before = operands.count();
  const bool has_all = operands.feed(command, channel());
  if (has_all || operands.count() > before) silence.renew();
  return has_all;
}

Status Party::show(const wire::Reports& reports, View& view, const std::string& node) {
  if (++reports_owed > wire::kReportWindow) throw protocol_error("it ignores its windows");
  for (const wire::Change& change : reports.changes) view.change(change, node);
  Status gravest = Status::ok;
  for (Error problem : reports.problems) {
    if (!ran_to_the_end(problem.status)) problem.status = Status::partial;
    gravest = graver(gravest, problem.status);
    view.problem(location.host, problem);
  }
  return gravest;
}

// These have no window, so when the user's reader is far behind they are dropped.
void Party::relay_shell_messages(const Setting& setting) const {
  for (const std::string& line : end->take_messages()) {
    if (!setting.printer.behind()) setting.view.shell_message(line);
  }
}

Error Party::explain_silence(const Command& command) const {
  if (!greeted) return end->explain_no_start();
  return Error(Status::timeout,
               fmt::format("no word from the other end for {} s", command.timeout_seconds))
      .hint(kRunAgain);
}

Status graver(Status a, Status b) {
  return a == Status::ok ? b : b == Status::ok ? a : std::min(a, b);
}

}  // namespace rdcp::cli
