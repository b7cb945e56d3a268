#include "rdcp/fs/view.hpp"

#include <fcntl.h>
#include <mntent.h>

#include <set>

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/fs/file_system.hpp"
#include "rdcp/fs/reach.hpp"

namespace rdcp::fs {
namespace {

bool has_no_names(int directory) {
  try {
    return NameStream(directory).next() == nullptr;
  } catch (const Error& error) {
    if (is_failure(error)) throw;
    return false;
  }
}

}  // namespace

// NFS forgets what it has looked up in a directory when it sees that the directory has changed.
void refresh_path(const std::string& path) {
  std::filesystem::path above = ".";
  for (const std::filesystem::path& name : std::filesystem::path(path)) {
    if (name != "/" && !look_up_path(above)) return;
    above /= name;
  }
}

std::vector<std::pair<std::string, std::filesystem::path>> mount_points_in(
    const std::vector<std::string>& directories) {
  std::set<std::filesystem::path> points;
  const Handle<FILE, endmntent> table(is_confined() ? nullptr
                                                    : ::setmntent("/proc/self/mounts", "re"));
  std::vector<char> line(64 * kKiB);
  for (mntent mount{}; table && ::getmntent_r(table.get(), &mount, line.data(),
                                              static_cast<int>(line.size())) != nullptr;) {
    points.emplace(mount.mnt_dir);
  }
  std::vector<std::pair<std::string, std::filesystem::path>> found;
  for (const std::string& directory : directories) {
    std::error_code missing;
    const std::filesystem::path top =
        points.empty() ? "" : std::filesystem::canonical(directory, missing);
    for (auto point = points.lower_bound(top); !top.empty() && point != points.end(); ++point) {
      const std::filesystem::path way = point->lexically_relative(top);
      if (way.empty() || *way.begin() == "..") break;
      found.emplace_back(directory, way == "." ? "" : way);
    }
  }
  return found;
}

wire::PathView view_of(const std::string& path) try {
  refresh_path(path);
  wire::PathView view;
  view.path = path.substr(0, wire::kMaxPathBytes);
  std::filesystem::path nearest = path;
  if (!nearest.has_filename()) nearest = nearest.parent_path();
  for (; nearest.has_relative_path(); nearest = nearest.parent_path()) {
    const std::optional<Stat> found = look_up_path(nearest);
    if (found && S_ISDIR(found->st_mode)) break;
    if (!found) ++view.missing;
  }
  // In an export the way up ends at its root, whether or not the path is absolute.
  if (nearest.empty() || (is_confined() && !nearest.has_relative_path())) nearest = ".";
  const Fd directory = open_path(nearest, O_PATH | O_DIRECTORY);
  if (!directory) throw path_error(Status::selection, "cannot examine");
  const Stat status = status_of(directory.get());
  view.identity = identity_of(directory.get(), status);
  view.ctime = stamp_of(status).ctime;
  view.empty = has_no_names(directory.get());
  view.read_only = file_system_of(directory.get()).read_only;
  return view;
} catch (Error& error) {
  throw std::move(error).on(path);
}

}  // namespace rdcp::fs
