#include "exports.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "../privileges.hpp"
#include "rdcp/base/values.hpp"
#include "rdcp/launch/munge.hpp"

namespace rdcp::daemon {
namespace {

using config::Table;

// With this limit the list of exports fits one message.
constexpr std::size_t kMaxCommentBytes = 256;

// Returns the path up to the first directory with a %u, as a user's directory may not exist yet.
std::string fixed_part_of(const std::string& path) {
  std::string one = expand_user(path, "a");
  const std::string another = expand_user(path, "b");
  if (one == another) return one;
  const std::string common(one.begin(),
                           std::mismatch(one.begin(), one.end(), another.begin()).first);
  return common.substr(0, common.rfind('/') + 1);
}

// A writer need not be able to list the directory, which may be a drop box.
void try_export_as(const std::string& user, const Export& served, bool writes) {
  const Account account = find_account(user);
  try_directory_as(account, expand_user(served.path, account.name), X_OK | (writes ? W_OK : R_OK));
}

void allow_key(const std::string& name, bool writes, CheckLevel level, const Settings& settings,
               Export& served) {
  const auto found = std::ranges::find_if(
      settings.keys, [&](const auto& key) { return key.second->name == name; });
  if (found == settings.keys.end()) throw bad_value(fmt::format("there is no [keys.{}]", name));
  const std::string& user = settings.user_for(served, *found->second);
  if (user.empty() && running_as_root()) {
    throw bad_value(fmt::format("neither this export nor the key {} names a user", name))
        .hint("rdcpd never serves as root");
  }
  if (level == CheckLevel::as_each_user) try_export_as(user, served, writes);
  served.readers.insert(name);
  if (writes) served.writers.insert(name);
}

void allow_users(const std::string& entry, bool writes, CheckLevel level, Settings& settings,
                 Export& served) {
  if (!running_as_root())
    throw bad_value("only a daemon that root has started can serve users by MUNGE");
  if (entry.empty() || entry == "@") throw bad_value("each must be a user, \"@group\" or \"*\"");
  const bool checks = level == CheckLevel::as_each_user;
  if (checks && !settings.serves_users) {
    (void)launch::open_credential(launch::make_credential(settings.site.munge_socket).text,
                                  settings.site.munge_socket);
  }
  if (entry.starts_with('@')) {
    const std::string& group = *settings.groups.insert(entry.substr(1)).first;
    if (checks && !group_exists(group))
      throw bad_value(fmt::format("this host has no group \"{}\"", group));
  } else if (checks && entry != "*") {
    try_export_as(entry, served, writes);
  }
  settings.serves_users = true;
  served.reading_users.insert(entry);
  if (writes) served.writing_users.insert(entry);
}

// It is a string because TOML has no number with a leading zero. It stops at 077, because a
// copy needs the owner to keep all rights.
std::optional<mode_t> read_umask(const Table& table) {
  const std::optional<std::string> text = table.text("umask");
  if (!text) return std::nullopt;
  if (text->size() < 2 || text->find_first_not_of("01234567") != std::string::npos ||
      text->find_first_not_of('0') < text->size() - 2) {
    throw table.mistake("umask", "it must be octal, from \"000\" to \"077\"");
  }
  return static_cast<mode_t>(std::stoul(*text, nullptr, 8));
}

std::vector<Subnet> read_hosts(const Table& table) {
  std::vector<Subnet> hosts;
  table.each_text("hosts_allow", [&](const std::string& text) {
    const std::optional<Subnet> subnet = Subnet::parse(text);
    if (!subnet)
      throw bad_value("each must be an address or a subnet in numbers, such as \"192.0.2.0/24\"");
    hosts.push_back(*subnet);
  });
  if (table.has("hosts_allow") && hosts.empty()) throw table.mistake("hosts_allow", "it is empty");
  return hosts;
}

}  // namespace

bool Export::admits(const Address& client) const {
  return hosts.empty() ||
         std::ranges::any_of(hosts, [&](const Subnet& subnet) { return subnet.holds(client); });
}

std::string read_user(const Table& table, const std::string& setting, CheckLevel level,
                      Settings& settings) {
  std::string user = table.text("user").value_or("");
  if (!table.has("user")) return user;
  if (user.empty()) throw table.mistake("user", "it is empty");
  if (level == CheckLevel::host && !account_exists(user)) {
    settings.absent_users[setting] = user;
  } else if (level != CheckLevel::text) {
    table.blame("user", [&] { find_account(user); });
  }
  return user;
}

std::string read_absolute_path(const Table& table, Table::Name name) {
  const std::optional<std::string> path = table.text(name);
  if (!path) throw table.mistake(name, "it is missing");
  if (!path->starts_with('/')) throw table.mistake(name, "it must be an absolute path");
  return *path;
}

Export read_export(const std::string& name, const Table& table, CheckLevel level,
                   Settings& settings) {
  table.allow_only({"path", "user", "comment", "read", "write", "read_users", "write_users",
                    "hosts_allow", "umask", "add_only", "log_files"});
  Export served{.path = read_absolute_path(table, "path"),
                .user = read_user(table, "exports." + name + ".user", level, settings),
                .comment = table.text("comment").value_or(""),
                .hosts = read_hosts(table),
                .rules = {read_umask(table), table.flag("add_only").value_or(false),
                          table.flag("log_files").value_or(false)}};
  if (served.comment.size() > kMaxCommentBytes) {
    throw table.mistake("comment", "it is longer than 256 bytes");
  }
  const std::string directory = table.blame("path", [&] { return fixed_part_of(served.path); });
  if (level != CheckLevel::text) table.blame("path", [&] { check_export_directory(directory); });
  for (const bool writes : {false, true}) {
    table.each_text(writes ? "write_users" : "read_users", [&](const std::string& entry) {
      allow_users(entry, writes, level, settings, served);
    });
    table.each_text(writes ? "write" : "read", [&](const std::string& key) {
      allow_key(key, writes, level, settings, served);
    });
  }
  return served;
}

}  // namespace rdcp::daemon
