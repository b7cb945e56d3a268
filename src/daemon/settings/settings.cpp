#include "settings.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <functional>

#include "../privileges.hpp"
#include "exports.hpp"
#include "rdcp/base/values.hpp"
#include "rdcp/config/key_file.hpp"
#include "rdcp/config/table.hpp"
#include "rdcp/fs/expand.hpp"
#include "rdcp/launch/tls.hpp"
#include "rdcp/net/endpoint.hpp"
#include "rdcp/wire/daemon.hpp"

namespace rdcp::daemon {
namespace {

using config::Table;

// With this limit the list of exports fits one message.
constexpr std::size_t kMaxNameBytes = 64;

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

void read_key(const std::string& name, const Table& table, CheckLevel level, Settings& settings) {
  table.allow_only({"file", "user", "max_connections"});
  const std::string file = read_absolute_path(table, "file");
  auto key = table.blame("file", [&] { return std::make_unique<Key>(name, file); });
  if (const Key* twin = settings.find_key(key->identity)) {
    throw table.mistake("file", "it holds the same key as that of " + twin->name);
  }
  key->user = read_user(table, "keys." + name + ".user", level, settings);
  key->max_connections =
      table.count("max_connections", 1, kMostConnections).value_or(kMostConnections);
  settings.keys[key->identity] = std::move(key);
}

void read_file(const std::string& path, CheckLevel level, Settings& settings) {
  const Table top = Table::read(path);
  std::vector<Table::Name> names = config::site_setting_names();
  names.insert(names.end(), {"listen", "user", "max_connections", "max_connections_per_user",
                             "max_rate", "keys", "exports"});
  top.allow_only(names);
  config::read_site_settings(top, settings.site);
  top.each_text("listen", [&](const std::string& text) { add_addresses(text, settings.listen); });
  if (top.has("listen") && settings.listen.empty()) throw top.mistake("listen", "it is empty");
  settings.user = read_user(top, "user", level, settings);
  settings.max_connections =
      top.count("max_connections", 1, kMostConnections).value_or(settings.max_connections);
  settings.max_connections_per_user = top.count("max_connections_per_user", 1, kMostConnections)
                                          .value_or(settings.max_connections_per_user);
  if (const std::optional<std::string> rate = top.text_or_number("max_rate")) {
    top.blame("max_rate", [&] { settings.max_rate = parse_rate(*rate); });
  }

  for (const auto& named : top.tables("keys")) {
    named.second.blame("", [&] { check_name(named.first); });
    read_key(named.first, named.second, level, settings);
  }
  for (const auto& named : top.tables("exports")) {
    named.second.blame("", [&] { check_name(named.first); });
    if (settings.exports.size() == wire::kMaxListItems) {
      throw named.second.mistake("", "there may be only 4096 exports");
    }
    settings.exports[named.first] = read_export(named.first, named.second, level, settings);
  }
}

void blame_option(const std::string& option, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    throw Error(Status::usage, "cannot use " + option).because(error.cause).hint(error.remedy);
  }
}

Export export_of(const std::string& path, bool writable, const Key& key) {
  Export served{.readers = {key.name}};
  for (const char letter : path) served.path.append(letter == '%' ? 2 : 1, letter);
  if (writable) served.writers = served.readers;
  return served;
}

void read_command_line(const Options& options, CheckLevel level, Settings& settings) {
  if (options.user.empty() && running_as_root()) {
    throw Error(Status::usage, "will not serve as root").hint("name the user with --user");
  }
  std::optional<Account> account;
  if (level != CheckLevel::text) {
    blame_option("--user=" + options.user, [&] { account = find_account(options.user); });
  }
  settings.user = options.user;
  const std::filesystem::path file = fs::expand_home(options.key_file);
  auto key = std::make_unique<Key>(file.filename(), file);
  for (const Options::Export& given : options.exports) {
    blame_option(given.option(), [&] {
      check_name(given.name);
      if (settings.exports.contains(given.name)) throw bad_value("the name is given twice");
      if (settings.exports.size() == wire::kMaxListItems) throw bad_value("4096 are the most");
      const bool writes = options.writable && level == CheckLevel::as_each_user;
      if (account)
        try_directory_as(*account, given.path,
                         level == CheckLevel::host ? X_OK
                         : writes                  ? W_OK | X_OK
                                                   : R_OK | X_OK);
      settings.exports[given.name] = export_of(given.path, options.writable, *key);
    });
  }
  settings.keys[key->identity] = std::move(key);
}

}  // namespace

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
  if (!options.listen.empty()) settings.listen.clear();
  for (const std::string& text : options.listen) {
    blame_option("--listen=" + text, [&] { add_addresses(text, settings.listen); });
  }
  return settings;
}

void resolve_exports(Options& options) {
  for (Options::Export& given : options.exports) {
    blame_option(given.option(), [&] {
      // A shell leaves the ~ in NAME=~/data.
      std::error_code failure;
      given.path = std::filesystem::canonical(fs::expand_home(given.path), failure);
      if (failure) throw bad_value("").because(failure.value());
      check_export_directory(given.path);
    });
  }
}

bool should_keep_key(const Key& key, const Options& options) {
  try {
    if (Key(key.name, key.file).identity != key.identity) return false;
  } catch (const Error&) {
    return false;
  }
  try {
    if (!options.exports.empty()) return true;
    const auto named = Table::read(options.config).tables("keys");
    return std::ranges::any_of(named, [&](const auto& each) { return each.first == key.name; });
  } catch (const Error&) {
    return true;  // an unreadable configuration revokes nothing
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
