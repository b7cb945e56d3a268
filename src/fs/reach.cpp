#include "rdcp/fs/reach.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <filesystem>

#include "beneath.hpp"

namespace rdcp::fs {
namespace {

int export_root = -1;

Fd open_in_export(const std::string& path, int flags) {
  return open_beneath(export_root, path, flags);
}

}  // namespace

void confine_to(Fd directory) {
  export_root = directory.release();
  if (!open_in_export(".", O_PATH)) throw system_error(Status::start, "cannot enter the export");
}

bool is_confined() { return export_root >= 0; }

Fd open_path(const std::string& path, int flags) {
  return is_confined() ? open_in_export(path, flags) : Fd(::open(path.c_str(), flags | O_CLOEXEC));
}

bool stat_path(const std::string& path, Stat& status, bool follow) {
  if (path.empty()) return errno = ENOENT, false;
  if (!is_confined()) return fresh_stat(AT_FDCWD, path.c_str(), status, follow);
  const Fd fd = open_in_export(path, O_PATH | (follow ? 0 : O_NOFOLLOW));
  return fd && fresh_stat(fd.get(), "", status, false);
}

std::optional<Stat> look_up_path(const std::string& path, bool follow) {
  if (Stat status{}; stat_path(path, status, follow)) return status;
  if (leads_nowhere(errno)) return std::nullopt;
  throw path_error(Status::partial, "cannot examine").on(path);
}

std::vector<std::string> follow_links(const std::string& path) {
  constexpr std::size_t kMostLinks = 40;  // as in the kernel
  std::vector<std::string> chain{path};
  while (S_ISLNK(look_up_path(chain.back(), false).value_or(Stat{}).st_mode)) {
    if (chain.size() > kMostLinks)
      throw Error(Status::partial, "cannot follow the link").on(path).because(ELOOP);
    const Fd link = open_path(chain.back(), O_PATH | O_NOFOLLOW);
    std::array<char, PATH_MAX> target{};
    if (!link || ::readlinkat(link.get(), "", target.data(), target.size() - 1) < 0) {
      throw path_error(Status::partial, "cannot follow the link").on(path);
    }
    chain.push_back(std::filesystem::path(chain.back()).parent_path() / target.data());
  }
  return chain;
}

Fd open_following(int directory, const transfer::Place& place, const std::string& name, int flags) {
  Fd fd(::openat(directory, name.c_str(), flags | O_CLOEXEC | (is_confined() ? O_NOFOLLOW : 0)));
  // With O_DIRECTORY, opening a link fails with ENOTDIR rather than ELOOP.
  if (fd || !is_confined() || (errno != ELOOP && errno != ENOTDIR)) return fd;
  return open_in_export(full_path(place, name), flags);
}

Error path_error(Status status, const char* operation) {
  Error error = system_error(status, operation);
  if (error.number == EXDEV)
    error.cause = "it leads out of the export, or through an absolute link";
  return error;
}

OwnedFileRef::OwnedFileRef(Fd fd) : fd_(std::move(fd)), path_(path_of_descriptor(fd_.get())) {}

// Following the /proc path leads to the open file and no further, even if that file is a link.
FileRef OwnedFileRef::ref() const { return {AT_FDCWD, path_.c_str(), true}; }

Followed::Followed(int directory, const transfer::Place& place, const std::string& name)
    : node_{directory, name.c_str(), !is_confined()} {
  if (!is_confined() || !S_ISLNK(look_up(directory, node_.name).value_or(Stat{}).st_mode)) return;
  Fd target = open_in_export(full_path(place, name), O_PATH);
  if (!target) {
    Error error = path_error(Status::partial, "cannot follow the link");
    if (error.number != ENOENT) throw std::move(error);
    throw Error(error.status, error.operation).because("it leads to nothing");
  }
  target_.emplace(std::move(target));
}

bool may_change_in_place(const Stat& status) {
  return !is_confined() || S_ISDIR(status.st_mode) || status.st_nlink <= 1;
}

}  // namespace rdcp::fs
