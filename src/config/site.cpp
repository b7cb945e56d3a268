#include "rdcp/config/site.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rdcp/base/address.hpp"
#include "rdcp/base/values.hpp"
#include "rdcp/config/table.hpp"

namespace rdcp::config {

wire::PortRange parse_port_range(const std::string& text) {
  const std::size_t dash = text.find('-');
  try {
    const std::int64_t low =
        parse_number(text.substr(0, dash), wire::PortRange::kLeast, UINT16_MAX);
    const std::int64_t high = parse_number(text.substr(dash + 1), low, UINT16_MAX);
    return {static_cast<std::uint16_t>(low), static_cast<std::uint16_t>(high)};
  } catch (const Error&) {
    throw bad_value("it must be \"LOW-HIGH\", within 1024 to 65535");
  }
}

std::vector<std::string_view> site_setting_names() {
  return {"port_range",         "max_lanes",       "max_metadata_threads",
          "require_encryption", "trusted_subnets", "munge_socket"};
}

void read_site_settings(const Table& table, Site& site) {
  if (const std::optional<std::string> range = table.text_or_number("port_range")) {
    table.blame("port_range", [&] { site.ports = parse_port_range(*range); });
  }
  site.max_lanes = table.count("max_lanes", 1, wire::kMaxLanes).value_or(site.max_lanes);
  site.max_metadata_threads = table.count("max_metadata_threads", 1, wire::kMaxMetadataThreads)
                                  .value_or(site.max_metadata_threads);
  site.require_encryption = table.flag("require_encryption").value_or(site.require_encryption);
  site.munge_socket = table.text("munge_socket").value_or(site.munge_socket);
  if (table.has("trusted_subnets")) site.trusted_subnets.clear();
  table.each_text("trusted_subnets", [&](const std::string& text) {
    if (!Subnet::parse(text))
      throw bad_value("each must be a subnet in numbers, such as \"192.0.2.0/24\"");
    if (site.trusted_subnets.size() == wire::FabricOptions::kMaxItems)
      throw bad_value("there may be at most 64");
    site.trusted_subnets.push_back(text);
  });
}

Site read_site_file() {
  Site site;
  struct stat status {};
  if (::lstat(kSiteFile, &status) != 0 && errno == ENOENT) return site;
  if (::faccessat(AT_FDCWD, kSiteFile, R_OK, AT_EACCESS) != 0 && errno == EACCES) {
    throw system_error(Status::usage, "cannot read the site's limits in")
        .on(kSiteFile)
        .hint(
            "root must let everyone read it and enter /etc/rdcp; keys are safe by their own modes");
  }
  const Table table = Table::read(kSiteFile);
  std::vector<std::string_view> names = site_setting_names();
  names.emplace_back("bootstrap");
  table.allow_only(names);
  site.bootstrap = table.flag("bootstrap").value_or(true);
  read_site_settings(table, site);
  return site;
}

}  // namespace rdcp::config
