// Limits where paths and links may lead. In rdcp they may lead anywhere. A process that serves an
// export is confined to it, because all code that touches a user's files follows two rules:
//
//   - a path of more than one name is opened only here;
//   - so is a name that may be followed, should it be a link.
//
// They are then resolved beneath the export one name at a time, which no race can upset.
#pragma once

#include "rdcp/base/fd.hpp"
#include "rdcp/fs/metadata.hpp"
#include "rdcp/transfer/place.hpp"

namespace rdcp::fs {

// Confines the process to `directory` for the rest of its life. Call it before starting threads.
void confine_to(Fd directory);
bool is_confined();

// These work like open and fstatat. After a failure, path_error() makes the Error.
Fd open_path(const std::string& path, int flags);
bool stat_path(const std::string& path, Stat& status, bool follow = true);
// Empty if the path leads nowhere. Throws an Error with the path if the file system fails.
std::optional<Stat> look_up_path(const std::string& path, bool follow = true);
// Follows a chain of symbolic links, and returns each path in it, starting with `path`. The last is
// not a link, and may not exist. Throws an Error with the path.
std::vector<std::string> follow_links(const std::string& path);
// Returns the name to replace so that `path` has new content, as after a shell's >. `found` is the
// status of what `path` leads to. A device or a pipe is written through `path` itself.
inline std::string file_behind(const std::string& path, const std::optional<Stat>& found) {
  return found && !S_ISREG(found->st_mode) ? path : follow_links(path).back();
}
// Opens `name` in `directory`, the descriptor of `place`, following the name if it is a link.
Fd open_following(int directory, const transfer::Place& place, const std::string& name, int flags);
// Like system_error(), but explains the EXDEV of a path that leads out of an export.
Error path_error(Status status, const char* operation);

// A FileRef that stays on the same file, whatever happens to its name. `fd` may be O_PATH.
class OwnedFileRef : NonCopyable {
 public:
  explicit OwnedFileRef(Fd fd);

  FileRef ref() const;

 private:
  Fd fd_;
  std::string path_;
};

// A FileRef for a name, which is followed if it is a link. Throws if the link leaves the export.
class Followed : NonCopyable {
 public:
  Followed(int directory, const transfer::Place& place, const std::string& name);

  FileRef ref() const { return target_ ? target_->ref() : node_; }

 private:
  FileRef node_;
  std::optional<OwnedFileRef> target_;
};

// In an export, a file with several names is replaced and never changed, as one may lie outside.
bool may_change_in_place(const Stat& status);

}  // namespace rdcp::fs
