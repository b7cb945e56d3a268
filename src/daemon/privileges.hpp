// How a connection's process gives up what the daemon may do.
#pragma once

#include <sys/types.h>

#include <string>

#include "rdcp/base/fd.hpp"

namespace rdcp::daemon {

struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
};

bool running_as_root();

// With no name, this process's own. Throws unless this process may serve as that user.
Account find_account(const std::string& user);
// With the user's groups, and for good.
void become(const Account& account);

// Follows only root's links. Any other may lie in a writable export, where a client could replace
// it.
Fd open_export_directory(const std::string& path);
// The same, for the daemon itself, which may be refused what the export's user is not.
void check_export_directory(const std::string& path);
// Tries it as that user, in a process of its own.
bool can_enter(const Account& account, const std::string& path);

// A second fence, behind fs::confine_to(): the kernel refuses to open or change anything outside
// the export, but for reading the system's own files. Where there is no Landlock it does nothing.
void restrict_to(const Fd& directory, bool writes);
bool has_landlock();

}  // namespace rdcp::daemon
