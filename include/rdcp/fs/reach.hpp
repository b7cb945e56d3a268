// How far paths and links may lead. In rdcp that is anywhere. A process that serves an export is
// confined to it, which holds because of two rules for all code that touches a user's files:
//
//   - a path of more than one name is given to the kernel only here;
//   - so is a name that may be followed, should it be a link.
//
// The kernel then resolves them beneath the export in one step, which no race can upset.
#pragma once

#include "rdcp/base/fd.hpp"
#include "rdcp/fs/metadata.hpp"
#include "rdcp/transfer/place.hpp"

namespace rdcp::fs {

// For the rest of the process's life. Call it before there are threads.
void confine_to(Fd directory);
bool is_confined();

// Like open and fstatat. If they fail, path_error() words it.
Fd open_path(const std::string& path, int flags);
bool stat_path(const std::string& path, Stat& status, bool follow = true);
// Empty if the path leads nowhere. Throws an Error with the path if the file system fails.
std::optional<Stat> look_up_path(const std::string& path, bool follow = true);
// What a chain of symbolic links leads to: each path on the way, starting with this one. The last
// is no link, and may not exist. Throws an Error with the path.
std::vector<std::string> follow_links(const std::string& path);
// The name to replace so that `path` has new content, as after a shell's >. `found` is what the
// path leads to. A device or a pipe is written through the path itself.
inline std::string file_behind(const std::string& path, const std::optional<Stat>& found) {
  return found && !S_ISREG(found->st_mode) ? path : follow_links(path).back();
}
// Opens a name in `directory`, which is open on `place`, and follows a link there.
Fd open_following(int directory, const transfer::Place& place, const std::string& name, int flags);
// Like system_error().
Error path_error(Status status, const char* operation);

// A node that stays the same file, whatever happens to its name. An O_PATH descriptor will do.
class OwnedFileRef : Pinned {
 public:
  explicit OwnedFileRef(Fd fd);

  FileRef ref() const;

 private:
  Fd fd_;
  std::string path_;
};

// A name as a node, with a link there followed. Throws if a link leads further than is allowed.
class Followed : Pinned {
 public:
  Followed(int directory, const transfer::Place& place, const std::string& name);

  FileRef ref() const { return target_ ? target_->ref() : node_; }

 private:
  FileRef node_;
  std::optional<OwnedFileRef> target_;
};

// A file with several names may have one outside the export. So it is replaced, and never changed.
bool may_change_in_place(const Stat& status);

}  // namespace rdcp::fs
