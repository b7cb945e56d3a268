#include "settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "rdcp/base/values.hpp"
#include "rdcp/config/key_file.hpp"
#include "rdcp/config/table.hpp"
#include "rdcp/launch/tls.hpp"
#include "rdcp/net/endpoint.hpp"
#include "rdcp/wire/daemon.hpp"
#include "sources.hpp"

namespace rdcp::daemon {
void check_name(const std::string& name) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '_' || letter == '-';
  };
  if (name.empty() || name.size() > kMaxNameBytes || name.front() == '.' ||
      !std::ranges::all_of(name, plain)) {
    throw bad_value(fmt::format(
        "the name \"{}\" must be 1 to 64 letters, digits and ._-, and not start with a dot", name));
  }
}

void add_addresses(const std::string& text, std::vector<Address>& addresses) {
  const net::Endpoint endpoint = net::Endpoint::parse(text, wire::kDaemonPort);
  if (endpoint.host.find_first_not_of("0123456789") == std::string::npos) {
    throw bad_value("it needs an address")
        .hint("for all of IPv4's, write 0.0.0.0:" + endpoint.host);
  }
  for (const Address& address : endpoint.resolve()) {
    if (std::ranges::count(addresses, address) > 0) continue;
    for (const Address& other : addresses) {
      const bool every = address.mask_bits() == 0 || other.mask_bits() == 0;
      if (every && address.family() == other.family() && address.port() == other.port() &&
          address.port() != 0) {
        throw bad_value("it overlaps " + net::endpoint_of(other).text());
      }
    }
    addresses.push_back(address);
  }
}

Key::Key(std::string key_name, std::string key_file)
    : name(std::move(key_name)),
      file(std::move(key_file)),
      secret(config::read_key_file(file)),
      identity(launch::key_identity(secret)) {}

Key::~Key() { ::explicit_bzero(secret.data(), secret.size()); }

const Key* Settings::find_key(const std::string& identity) const {
  const auto found = keys.find(identity);
  return found == keys.end() ? nullptr : found->second.get();
}

const std::string& Settings::user_for(const Export& served, const Key& key) const {
  return !served.user.empty() ? served.user : !key.user.empty() ? key.user : user;
}

Settings load_settings(const Options& options, CheckLevel level) {
  Settings settings{.site = config::read_site_file()};
  options.exports.empty() ? read_file(options.config, level, settings)
                          : read_command_line(options, level, settings);
  read_listen_options(options, settings);
  return settings;
}

bool is_still_meant(const Key& key, const Options& options) {
  try {
    if (Key(key.name, key.file).identity != key.identity) return false;
  } catch (const Error&) {
    return false;
  }
  try {
    if (!options.exports.empty()) return true;
    const auto named = config::Table::read(options.config).tables("keys");
    return std::ranges::any_of(named, [&](const auto& each) { return each.first == key.name; });
  } catch (const Error&) {
    return true;  // there is no telling
  }
}

std::string expand_user(const std::string& path, const std::string& user) {
  std::string expanded;
  for (std::size_t at = 0; at < path.size(); ++at) {
    if (path[at] != '%' || path[++at] == '%') {
      expanded += path[at];
    } else if (path[at] == 'u') {
      expanded += user;
    } else {
      throw bad_value("a % must be followed by u, for the user, or by another %");
    }
  }
  return expanded;
}

}  // namespace rdcp::daemon
