// What the daemon serves, and to whom: from its configuration file, or from its command line.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "options.hpp"
#include "rdcp/base/address.hpp"
#include "rdcp/config/site.hpp"
#include "rdcp/crypto/keys.hpp"

namespace rdcp::daemon {

constexpr std::uint32_t kMostConnections = 4096;

// It wipes its secret, as a connection's process starts with a copy of the daemon's memory.
struct Key : NonCopyable {
  Key(std::string key_name, std::string key_file);
  ~Key();

  std::string name;
  std::string file;
  crypto::Key secret;
  std::string identity;  // as the TLS handshake names it
  std::string user;
  std::uint32_t max_connections = kMostConnections;
};

struct Export {
  struct Rules {
    std::optional<mode_t> umask;
    bool add_only = false;
    bool log_files = false;
  };

  bool admits(const Address& client) const;

  std::string path;  // %u stands for the user, and %% for a percent sign
  std::string user;
  std::string comment;
  std::set<std::string> readers;  // the names of keys, the writers among them
  std::set<std::string> writers;
  // For MUNGE's clients. Each is a user, "@group" or "*", and the writers are among the readers.
  std::set<std::string> reading_users;
  std::set<std::string> writing_users;
  std::vector<Subnet> hosts;  // empty for all
  Rules rules;
};

struct Settings {
  std::vector<Address> listen;  // empty for the default port of every address
  std::string user;             // used if neither the export nor the key names a user
  std::uint32_t max_connections = 128;
  std::uint32_t max_connections_per_user = 32;
  std::uint64_t max_rate = 0;
  config::Site site;
  std::map<std::string, std::unique_ptr<Key>> keys;  // by identity
  std::map<std::string, Export> exports;
  bool serves_users = false;     // by MUNGE
  std::set<std::string> groups;  // all that the exports name
  // The settings that named a user who did not exist when the daemon started, with that user.
  std::map<std::string, std::string> absent_users;

  const Key* find_key(const std::string& identity) const;
  // Returns the user to serve as, or "" for the daemon's own.
  const std::string& user_for(const Export& served, const Key& key) const;
};

// How far to look for mistakes. A running daemon must not wait for the user database or an
// export's file system, so a reload leaves those to each transfer's process.
enum class CheckLevel : std::uint8_t { text, host, as_each_user };

// Reads the settings and their key files. Throws a usage error for any mistake.
Settings load_settings(const Options& options, CheckLevel level);

// Replaces the links in each --export's directory by what they lead to. It is done only once, as a
// client may make one of them lead elsewhere.
void resolve_exports(Options& options);

// After a failed reload, returns false if the key's file or entry shows that it was revoked.
bool should_keep_key(const Key& key, const Options& options);

// Throws an Error with only a cause if the path has another % sequence.
std::string expand_user(const std::string& path, const std::string& user);

}  // namespace rdcp::daemon
