#pragma once

#include "../controller.hpp"

namespace rdcp::cli {

// Examines this host, or both and the way between them, and shows the report.
Ending run_doctor(const Command& command, View& view, Printer& printer, int signal_fd);

}  // namespace rdcp::cli
