// What a client may do. These are pure functions of the settings.
#pragma once

#include "rdcp/wire/daemon.hpp"
#include "rdcp/wire/session.hpp"
#include "settings/settings.hpp"
#include "user_lookup.hpp"

namespace rdcp::daemon {

// Who a client has proved to be: the holder of a key, or by MUNGE a user.
struct Principal {
  Address peer;
  std::string identity;  // of the key
  std::optional<uid_t> uid;
  User user;
};

// All that a connection's process is allowed.
struct Grant {
  std::string key;  // empty for a user
  std::string export_name;
  std::string path;  // with %u still in it
  std::string user;  // empty for the daemon's own
  bool writes = false;
  Export::Rules rules;

  // Returns true if a transfer that has the other grant may go on under this one.
  bool covers(const Grant& other) const {
    return path == other.path && user == other.user && key == other.key &&
           (!writes || !rules.add_only || other.rules.add_only);
  }
};

// These throw the refusal that the client is sent.
const Key& key_of(const Settings& settings, const std::string& identity);
Grant grant_for(const Settings& settings, const Principal& client, const wire::Open& open);
wire::Exports exports_for(const Settings& settings, const Principal& client);
void check_job(const Grant& grant, const wire::Job& job);

}  // namespace rdcp::daemon
