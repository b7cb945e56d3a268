#include "privileges.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "rdcp/base/values.hpp"

namespace rdcp::daemon {
namespace {

void require(bool succeeded, const char* operation) {
  if (!succeeded) throw system_error(Status::start, operation);
}

Fd open_name(const Fd& directory, const char* name, int flags) {
  Fd fd(::openat(directory ? directory.get() : AT_FDCWD, name, O_PATH | O_CLOEXEC | flags));
  require(static_cast<bool>(fd), "");
  return fd;
}

// The kernel is never left to follow a link, as root's link may lead through another user's.
Fd walk(Fd directory, const std::filesystem::path& path, int& links_left) {
  for (const std::filesystem::path& name : path) {
    if (name.empty()) continue;
    Fd next = open_name(directory, name.c_str(), O_NOFOLLOW);
    struct stat status {};
    require(::fstat(next.get(), &status) == 0, "");
    if (!S_ISLNK(status.st_mode)) {
      directory = std::move(next);
      continue;
    }
    if (status.st_uid != 0) {
      throw bad_value(fmt::format("\"{}\" in its path is a link, and not root's", name.string()))
          .hint("configure the path that it leads to");
    }
    if (--links_left < 0) throw bad_value("").because(ELOOP);
    // Read from the link that was checked, as its name may have gone to another by now.
    std::array<char, PATH_MAX + 1> target{};
    require(::readlinkat(next.get(), "", target.data(), PATH_MAX) > 0, "");
    directory = walk(std::move(directory), target.data(), links_left);
  }
  return directory;
}

// Users often write only further down, as in a /scratch that holds a directory for each.
bool may_have_subdirectory(const std::string& path) {
  std::error_code failure;
  std::filesystem::directory_iterator entry(path, failure);
  for (; !failure && entry != end(entry); entry.increment(failure)) {
    if (std::error_code gone; entry->is_directory(gone)) return true;
  }
  return static_cast<bool>(failure);
}

}  // namespace

bool running_as_root() { return ::geteuid() == 0; }

// The daemon has one thread, and so has a connection's process when it asks the user database.
bool account_exists(const std::string& user) { return ::getpwnam(user.c_str()) != nullptr; }

Account find_account(const std::string& user) {
  const passwd* record = user.empty() ? ::getpwuid(::geteuid()) : ::getpwnam(user.c_str());
  if (record == nullptr && !user.empty()) {
    throw bad_value(fmt::format("this host has no user \"{}\"", user));
  }
  // In a container the daemon's own user may have no name.
  Account account = record != nullptr
                        ? Account{record->pw_name, record->pw_uid, record->pw_gid}
                        : Account{std::to_string(::geteuid()), ::geteuid(), ::getegid()};
  if (account.uid == 0) throw bad_value("rdcpd never serves as root");
  if (!running_as_root() && account.uid != ::geteuid()) {
    throw bad_value("only root can serve as another user");
  }
  return account;
}

// A transfer finds its account again by the name, so that must lead back to the same user.
Account account_of(uid_t uid) {
  const passwd* record = ::getpwuid(uid);
  if (record == nullptr) throw bad_value(fmt::format("this host has no user with the ID {}", uid));
  Account account = find_account(record->pw_name);
  if (account.uid != uid) throw bad_value(fmt::format("two users are called {}", account.name));
  return account;
}

bool group_exists(const std::string& group) { return ::getgrnam(group.c_str()) != nullptr; }

// A directory service may leave a large group's members out of its record, so the user's are
// listed.
std::set<std::string> groups_among(const std::set<std::string>& groups, const Account& account) {
  if (groups.empty()) return {};
  std::vector<gid_t> own(NGROUPS_MAX);
  int count = NGROUPS_MAX;
  (void)::getgrouplist(account.name.c_str(), account.gid, own.data(), &count);
  own.resize(std::min(own.size(), static_cast<std::size_t>(count)));
  std::set<std::string> found;
  for (const std::string& name : groups) {
    const group* record = ::getgrnam(name.c_str());
    if (record != nullptr && std::ranges::count(own, record->gr_gid) > 0) found.insert(name);
  }
  return found;
}

void become(const Account& account) {
  const uid_t uid = account.uid;
  const gid_t gid = account.gid;
  require(!running_as_root() ||
              (::initgroups(account.name.c_str(), gid) == 0 && ::setresgid(gid, gid, gid) == 0),
          "cannot take the user's groups");
  require(::setresuid(uid, uid, uid) == 0, "cannot become the user");
  // The user's other processes must not read this one's memory, which was the daemon's.
  require(
      ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0,
      "cannot give up privileges");
}

Fd open_export_directory(const std::string& path) {
  int links_left = 40;  // the kernel's limit
  return open_name(walk(Fd(), path, links_left), ".", O_DIRECTORY);
}

void check_export_directory(const std::string& path) {
  try {
    (void)open_export_directory(path);
  } catch (const Error& error) {
    if (error.number != EACCES || !running_as_root()) throw;  // NFS may squash root
  }
}

void try_directory_as(const Account& account, const std::string& path, int rights) {
  const pid_t pid = ::fork();
  require(pid >= 0, "cannot start a process");
  if (pid == 0) {
    try {
      become(account);
      const Fd directory = open_export_directory(path);
      if ((rights & W_OK) != 0 && may_have_subdirectory(path)) rights &= ~W_OK;
      require(::faccessat(directory.get(), ".", rights, 0) == 0, "");
    } catch (const Error& error) {
      std::_Exit(error.number != 0 ? error.number : ELOOP);  // only a refused link has no number
    }
    std::_Exit(0);
  }
  int status = 0;
  require(::waitpid(pid, &status, 0) == pid, "cannot wait for a process");
  if (status == 0) return;
  const char* verb = (rights & W_OK) != 0 ? "write to" : (rights & R_OK) != 0 ? "read" : "enter";
  const int number = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
  throw bad_value(fmt::format("the user {} may not {} {}: {}", account.name, verb, path,
                              number == ELOOP ? "a link in that path is not root's, or loops"
                                              : std::generic_category().message(number)));
}

}  // namespace rdcp::daemon
