// The kernel is given one name at a time, and follows neither a link nor "..". So whatever is
// renamed meanwhile, each step leads only to a child of a directory that the walk has entered.
#include "beneath.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <vector>

namespace rdcp::fs {
namespace {

class Descent {
 public:
  explicit Descent(int root) : root_(root) {}

  Fd open(const std::string& path, int flags) {
    if (!prepend(path)) return {};
    while (!names_.empty()) {
      const std::string name = std::move(names_.back());
      names_.pop_back();
      if (name == ".." && entered_.empty()) return errno = EXDEV, Fd();
      if (name == "..") entered_.pop_back();
      if (name.empty() || name == "." || name == "..") continue;

      // An empty name is a slash. One at the end asks for a directory, even through a link.
      const bool is_last = std::ranges::all_of(names_, &std::string::empty);
      const int wanted = names_.empty() ? flags
                         : is_last      ? (flags & ~O_NOFOLLOW) | O_DIRECTORY
                                        : O_PATH | O_DIRECTORY;
      Fd found(::openat(here(), name.c_str(), wanted | O_NOFOLLOW | O_CLOEXEC));
      if ((wanted & O_NOFOLLOW) == 0 && may_be_link(found)) {
        if (!follow(name)) return {};
      } else if (!found || is_last) {
        return found;
      } else {
        entered_.push_back(std::move(found));
      }
    }
    return Fd(::openat(here(), ".", flags | O_CLOEXEC));
  }

 private:
  int here() const { return entered_.empty() ? root_ : entered_.back().get(); }

  // A link opens with O_PATH, fails with ENOTDIR under O_DIRECTORY, and otherwise with ELOOP.
  static bool may_be_link(const Fd& found) {
    if (!found) return errno == ELOOP || errno == ENOTDIR;
    struct stat status {};
    return ::fstat(found.get(), &status) != 0 || S_ISLNK(status.st_mode);
  }

  // This and follow() return false, with errno set, if the path cannot be opened.
  bool prepend(std::string_view path) {
    if (path.empty()) return errno = ENOENT, false;
    if (path.size() >= PATH_MAX) return errno = ENAMETOOLONG, false;
    if (path.front() == '/') return errno = EXDEV, false;
    for (std::size_t end = path.size(); end != std::string_view::npos;) {
      const std::size_t slash = path.rfind('/', end - 1);
      names_.emplace_back(path.substr(slash + 1, end - slash - 1));
      end = slash;
    }
    return true;
  }

  // The link is read through a descriptor, so its owner and its target belong together.
  bool follow(const std::string& name) {
    if (--links_left_ < 0) return errno = ELOOP, false;
    const Fd link(::openat(here(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat status {};
    struct stat parent {};
    if (!link || ::fstat(link.get(), &status) != 0 || ::fstat(here(), &parent) != 0) return false;
    if (!S_ISLNK(status.st_mode)) return errno = ENOTDIR, false;
    // This is the kernel's rule fs.protected_symlinks: anyone can plant a link in such a directory.
    constexpr mode_t kPublic = S_ISVTX | S_IWOTH;
    if ((parent.st_mode & kPublic) == kPublic && status.st_uid != ::geteuid() &&
        status.st_uid != parent.st_uid) {
      return errno = EACCES, false;
    }
    std::array<char, PATH_MAX> target{};
    const ssize_t length = ::readlinkat(link.get(), "", target.data(), target.size());
    return length >= 0 && prepend({target.data(), static_cast<std::size_t>(length)});
  }

  int root_;
  std::vector<Fd> entered_;         // the directories below the root, down to the present one
  std::vector<std::string> names_;  // what is left of the path, with the next name last
  int links_left_ = 40;             // the kernel's limit
};

}  // namespace

Fd open_beneath(int root, const std::string& path, int flags) {
  return Descent(root).open(path, flags);
}

}  // namespace rdcp::fs
