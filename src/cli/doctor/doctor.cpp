#include "doctor.hpp"

#include <unistd.h>

#include "rdcp/engine/doctor.hpp"
#include "report.hpp"

namespace rdcp::cli {

Ending run_doctor(const Command& command, const Setting& setting) {
  View& view = setting.view;
  const Time started = Clock::now();
  State state{.local = command.local(), .by_daemon = command.source.by_daemon()};
  Ending ending;
  if (!command.local()) ending = run_controller(command, setting, state, started);

  if (ending.status() != Status::interrupted) {
    State::Checkup& here = state.checkups.back();
    if (!here.inventory) here = {RDCP_VERSION, engine::examine_host()};
    const Report report = make_report(state, command);
    setting.printer.print(STDOUT_FILENO,
                          (command.display.json ? report_as_json : report_as_text)(report));
    if (!report.usable) ending.of_files = Status::network;
  }
  if (ending.fatal) {
    Error& error = ending.fatal->error;
    if (error.remedy.ends_with(kRunAgain)) error.remedy.clear();  // there is no job to finish
    view.problem(ending.fatal->host, error);
  }
  state.seconds = std::chrono::duration<double>(Clock::now() - started).count();
  if (command.display.json) view.summary(state, ending.status());
  return ending;
}

}  // namespace rdcp::cli
