#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "rdcp/wire/options.hpp"

namespace rdcp::config {

class Table;

// The path ignores the installation's prefix, so that a user's own build obeys the file too.
inline constexpr const char* kSiteFile = "/etc/rdcp/rdcp.toml";

// Parses "LOW-HIGH", or one port. Throws a bad_value().
wire::PortRange parse_port_range(const std::string& text);

// The limits that an administrator sets for every end that runs on a host.
struct Site {
  wire::PortRange ports;
  std::uint32_t max_lanes = wire::kMaxLanes;
  std::uint32_t max_metadata_threads = wire::kMaxMetadataThreads;
  bool require_encryption = false;
  bool bootstrap = true;     // only in rdcp.toml, as rdcpd starts nothing
  std::string munge_socket;  // empty for the usual one
  // Data may go in clear between these, where the other end trusts the path too.
  std::vector<std::string> trusted_subnets;
};

// Returns the defaults if the file does not exist.
Site read_site_file();

// These let rdcpd.toml hold the site's settings too. A setting that it omits keeps its value.
std::vector<std::string_view> site_setting_names();
void read_site_settings(const Table& table, Site& site);

}  // namespace rdcp::config
