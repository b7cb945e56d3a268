#pragma once

#include <string>
#include <vector>

namespace rdcp::cli {

// Runs rdcp with the arguments after the program's name, and returns the exit status.
int run_program(const std::vector<std::string>& arguments);

}  // namespace rdcp::cli
