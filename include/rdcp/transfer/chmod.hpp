// Parses and applies rsync's --chmod.
#pragma once

#include "rdcp/wire/options.hpp"

namespace rdcp::transfer {

// Parses clauses such as "Dg+s,Fo-w,+X" or "D2775,F664". Throws a usage error if one is malformed.
std::vector<wire::ModeEdit> parse_chmod(std::string_view text, std::uint32_t umask);

std::uint32_t edit_mode(std::uint32_t mode, bool directory,
                        const std::vector<wire::ModeEdit>& edits);

}  // namespace rdcp::transfer
