#pragma once

#include "../controller.hpp"

namespace rdcp::cli {

// Examines this host, or both and the way between them, and shows the report.
Ending run_doctor(const Command& command, const Setting& setting);

}  // namespace rdcp::cli
