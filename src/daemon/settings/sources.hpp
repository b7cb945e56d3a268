// The two sources of settings, and the checks that they share.
#pragma once

#include "settings.hpp"

namespace rdcp::daemon {

// With these the list of exports fits one message.
constexpr std::size_t kMaxNameBytes = 64;
constexpr std::size_t kMaxCommentBytes = 256;

// These throw an Error with only a cause.
void check_name(const std::string& name);
void add_addresses(const std::string& text, std::vector<Address>& addresses);

void read_file(const std::string& path, CheckLevel level, Settings& settings);
void read_command_line(const Options& options, CheckLevel level, Settings& settings);
void read_listen_options(const Options& options, Settings& settings);

}  // namespace rdcp::daemon
