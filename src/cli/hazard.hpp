#pragma once

#include "party.hpp"

namespace rdcp::cli {

// Why the same command would now do something else than the user asked for, and what to do instead.
struct Hazard {
  const char* cause;
  const char* advice;
};

std::optional<Hazard> hazard_of_repeating(const Command& command, const Ending& ending = {});

// If the error advises the same command.
void correct_advice(Error& error, const Hazard& hazard);

}  // namespace rdcp::cli
