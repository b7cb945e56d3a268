#include "doctor.hpp"

#include <unistd.h>

#include "rdcp/engine/doctor.hpp"
#include "report.hpp"

namespace rdcp::cli {

session::Result run_doctor(const Command& command, View& view, Printer& printer, int signal_fd) {
  session::Result result = command.local() ? session::Result{.state = {.local = true}}
                                           : session::run(command, view, signal_fd);
  if (result.status() != Status::interrupted) {
    State::Checkup& here = result.state.checkups.back();
    if (!here.inventory) here = {RDCP_VERSION, engine::examine_host()};
    const Report report = make_report(result.state, command);
    printer.print(STDOUT_FILENO, (command.display.json ? report_as_json : report_as_text)(report));
    if (!report.usable) result.of_files = Status::network;
  }
  if (result.failure && result.failure->error.remedy.ends_with(kRunAgain)) {
    result.failure->error.remedy.clear();  // --doctor has no copy to resume
  }
  return result;
}

}  // namespace rdcp::cli
