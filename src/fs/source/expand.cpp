#include "rdcp/fs/expand.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>

#include "rdcp/base/fd.hpp"
#include "rdcp/fs/reach.hpp"

namespace rdcp::fs {
namespace {

bool exists(const std::string& path) { return look_up_path(path, false).has_value(); }

// glob() treats every failure as "no match", so its callbacks record the first errno here.
thread_local int glob_failure = 0;

bool noting_failure(bool succeeded) {
  if (!succeeded && glob_failure == 0 && !leads_nowhere(errno)) glob_failure = errno;
  return succeeded;
}

// Makes glob() go through fs/reach.hpp, so that a pattern cannot lead out of an export.
glob_t glob_within_reach() {
  glob_t search{};
  search.gl_opendir = [](const char* path) -> void* {
    Fd fd = open_path(path, O_RDONLY | O_DIRECTORY);
    DIR* stream = fd ? ::fdopendir(fd.get()) : nullptr;
    if (noting_failure(stream != nullptr)) fd.release();
    return stream;
  };
  search.gl_readdir = [](void* stream) {
    errno = 0;
    dirent* item = ::readdir(static_cast<DIR*>(stream));
    noting_failure(item != nullptr || errno == 0);
    return item;
  };
  search.gl_closedir = [](void* stream) { (void)::closedir(static_cast<DIR*>(stream)); };
  search.gl_stat = [](const char* path, Stat* out) {
    return noting_failure(stat_path(path, *out)) ? 0 : -1;
  };
  search.gl_lstat = [](const char* path, Stat* out) {
    return noting_failure(stat_path(path, *out, false)) ? 0 : -1;
  };
  return search;
}

}  // namespace

std::string expand_home(const std::string& path) {
  if (!path.starts_with('~') || is_confined() || exists(path)) return path;
  const std::size_t slash = std::min(path.find('/'), path.size());
  const std::string home = home_directory(path.substr(1, slash - 1));
  return home.empty() ? path : home + path.substr(slash);
}

std::vector<std::string> expand_pattern(const std::string& path) {
  const std::string pattern = expand_home(path);
  if (pattern.find_first_of("*?[\\") == std::string::npos || exists(pattern)) return {pattern};

  glob_t storage = glob_within_reach();
  const Handle<glob_t, globfree> matches(&storage);
  std::vector<std::string> paths;
  glob_failure = 0;
  if (::glob(pattern.c_str(), GLOB_ALTDIRFUNC, nullptr, matches.get()) == 0) {
    const bool wants_dots = pattern.ends_with("/.") || pattern.ends_with("/..");
    for (const char* match : std::span(matches->gl_pathv, matches->gl_pathc)) {
      // Nobody who writes .* means the directory and its parent.
      std::string slashed = '/' + std::string(match);
      if (slashed.ends_with('/')) slashed.pop_back();
      if (wants_dots || !(slashed.ends_with("/.") || slashed.ends_with("/.."))) {
        paths.emplace_back(match);
      }
    }
  }
  if (glob_failure != 0) {
    throw Error(Status::partial, "cannot expand").on(pattern).because(glob_failure);
  }
  if (paths.empty()) paths.push_back(pattern);
  return paths;
}

}  // namespace rdcp::fs
