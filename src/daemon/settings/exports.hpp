// Reads an export's table, and the kinds of setting that other tables have too.
#pragma once

#include "rdcp/config/table.hpp"
#include "settings.hpp"

namespace rdcp::daemon {

// `settings` must have its keys already.
Export read_export(const std::string& name, const config::Table& table, CheckLevel level,
                   Settings& settings);

// Reads `user`, whose full name is `setting`. A user who does not exist is a mistake only for
// --check, as one deleted account must not keep the daemon from starting.
std::string read_user(const config::Table& table, const std::string& setting, CheckLevel level,
                      Settings& settings);

std::string read_absolute_path(const config::Table& table, config::Table::Name name);

}  // namespace rdcp::daemon
