// How a connection's process gives up what the daemon may do.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>

#include "rdcp/base/fd.hpp"

namespace rdcp::daemon {

struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
};

bool running_as_root();

bool account_exists(const std::string& user);
// An empty name means this process's user. Throws unless this process may serve as that user.
Account find_account(const std::string& user);
Account account_of(uid_t uid);
bool group_exists(const std::string& group);
// Returns those of the groups that the user is in.
std::set<std::string> groups_among(const std::set<std::string>& groups, const Account& account);
// Switches this process to the user and the user's groups, irreversibly.
void become(const Account& account);

// Follows only symbolic links that root owns. Any other link may lie in a writable export, where a
// client could replace it.
Fd open_export_directory(const std::string& path);
// Checks that the directory opens. EACCES is no error for root, as the export's user may get in.
void check_export_directory(const std::string& path);
// Throws unless that user has the `rights` of access(2) to the directory. A child process tries it.
// W_OK is asked only of a directory that has no subdirectory.
void try_directory_as(const Account& account, const std::string& path, int rights);

}  // namespace rdcp::daemon
