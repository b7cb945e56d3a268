#pragma once

#include "controller.hpp"

namespace rdcp::cli {

// Runs a Controller, and another each time that the connection is lost, as far as --retries allows.
// Then it shows how the copy ended.
Ending copy_with_retries(Command command, const Setting& setting);

}  // namespace rdcp::cli
