// Settings from rdcpd.toml.
#include <fmt/core.h>

#include <algorithm>

#include "../privileges.hpp"
#include "rdcp/base/values.hpp"
#include "rdcp/config/table.hpp"
#include "rdcp/wire/daemon.hpp"
#include "sources.hpp"

namespace rdcp::daemon {
namespace {

using config::Table;

std::string read_user(const Table& table, CheckLevel level) {
  std::string user = table.text("user").value_or("");
  if (!table.has("user")) return user;
  if (user.empty()) throw table.mistake("user", "it is empty");
  if (level != CheckLevel::text) table.blame("user", [&] { find_account(user); });
  return user;
}

// All of it, or as far as the directory that holds the users' own, which may come later.
std::string fixed_part_of(const std::string& path) {
  std::string one = expand_user(path, "a");
  const std::string another = expand_user(path, "b");
  if (one == another) return one;
  const std::string common(one.begin(),
                           std::mismatch(one.begin(), one.end(), another.begin()).first);
  return common.substr(0, common.rfind('/') + 1);
}

std::string read_absolute_path(const Table& table, Table::Name name) {
  const std::optional<std::string> path = table.text(name);
  if (!path) throw table.mistake(name, "it is missing");
  if (!path->starts_with('/')) throw table.mistake(name, "it must be an absolute path");
  return *path;
}

void read_key(const std::string& name, const Table& table, CheckLevel level, Settings& settings) {
  table.allow_only({"file", "user", "max_connections"});
  const std::string file = read_absolute_path(table, "file");
  std::unique_ptr<Key> key;
  table.blame("file", [&] { key = std::make_unique<Key>(name, file); });
  if (const Key* twin = settings.find_key(key->identity)) {
    throw table.mistake("file", "it holds the same key as that of " + twin->name);
  }
  key->user = read_user(table, level);
  key->max_connections =
      table.count("max_connections", 1, kMostConnections).value_or(kMostConnections);
  settings.keys[key->identity] = std::move(key);
}

Export read_export(const Table& table, CheckLevel level, const Settings& settings,
                   const std::map<std::string, const Key*>& keys) {
  table.allow_only({"path", "user", "comment", "read", "write"});
  Export served{read_absolute_path(table, "path"), read_user(table, level),
                table.text("comment").value_or("")};
  if (served.comment.size() > kMaxCommentBytes) {
    throw table.mistake("comment", "it is longer than 256 bytes");
  }
  std::string directory;
  table.blame("path", [&] {
    directory = fixed_part_of(served.path);
    if (level != CheckLevel::text) check_export_directory(directory);
  });
  const auto allow = [&](const std::string& name) {
    if (!keys.contains(name)) throw bad_value(fmt::format("there is no [keys.{}]", name));
    const std::string& user = settings.user_for(served, *keys.at(name));
    if (user.empty() && running_as_root()) {
      throw bad_value(fmt::format("neither this export nor the key {} names a user", name))
          .hint("rdcpd never serves as root");
    }
    if (level == CheckLevel::as_each_user && !can_enter(find_account(user), directory)) {
      throw bad_value(fmt::format("the key {}'s user {} may not enter {}", name, user, directory));
    }
    served.readers.insert(name);
  };
  table.each_text("read", allow);
  table.each_text("write", [&](const std::string& name) {
    allow(name);
    served.writers.insert(name);
  });
  return served;
}

}  // namespace

void read_file(const std::string& path, CheckLevel level, Settings& settings) {
  const Table top = Table::read(path);
  std::vector<Table::Name> names = config::site_setting_names();
  names.insert(names.end(), {"listen", "user", "max_connections", "max_rate", "keys", "exports"});
  top.allow_only(names);
  config::read_site_settings(top, settings.site);
  top.each_text("listen", [&](const std::string& text) { add_addresses(text, settings.listen); });
  if (top.has("listen") && settings.listen.empty()) throw top.mistake("listen", "it is empty");
  settings.user = read_user(top, level);
  settings.max_connections =
      top.count("max_connections", 1, kMostConnections).value_or(settings.max_connections);
  if (const std::optional<std::string> rate = top.text_or_number("max_rate")) {
    top.blame("max_rate", [&] { settings.max_rate = parse_rate(*rate); });
  }

  for (const auto& named : top.tables("keys")) {
    named.second.blame("", [&] { check_name(named.first); });
    read_key(named.first, named.second, level, settings);
  }
  std::map<std::string, const Key*> keys;
  for (const auto& [identity, key] : settings.keys) keys[key->name] = key.get();
  for (const auto& named : top.tables("exports")) {
    named.second.blame("", [&] { check_name(named.first); });
    if (settings.exports.size() == wire::kMaxListItems) {
      throw named.second.mistake("", "there may be only 4096 exports");
    }
    settings.exports[named.first] = read_export(named.second, level, settings, keys);
  }
}

}  // namespace rdcp::daemon
