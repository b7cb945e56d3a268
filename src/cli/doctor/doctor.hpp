#pragma once

#include "../output/view.hpp"

namespace rdcp::cli {

// Examines this host, and the command's source host if it has one, and prints the report.
session::Result run_doctor(const Command& command, View& view, Printer& printer, int signal_fd);

}  // namespace rdcp::cli
