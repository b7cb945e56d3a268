#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "rdcp/wire/options.hpp"

namespace rdcp::config {

class Table;

// Whatever the prefix of the installation, so that a user's own build heeds it too.
inline constexpr const char* kSiteFile = "/etc/rdcp/rdcp.toml";

// "LOW-HIGH", or one port. Throws a bad_value().
wire::PortRange parse_port_range(const std::string& text);

// What an administrator asks of every end that runs on a host.
struct Site {
  wire::PortRange ports;
  std::uint32_t max_lanes = wire::kMaxLanes;
  std::uint32_t max_metadata_threads = wire::kMaxMetadataThreads;
  bool require_encryption = false;
  // Data may go in clear between these, where the other end trusts the path too.
  std::vector<std::string> trusted_subnets;
};

// The defaults, if there is no such file.
Site read_site_file();

// For a file that has settings of its own beside these. What it leaves out stays as it is.
std::vector<std::string_view> site_setting_names();
void read_site_settings(const Table& table, Site& site);

}  // namespace rdcp::config
