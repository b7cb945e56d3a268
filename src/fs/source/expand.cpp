#include "rdcp/fs/expand.hpp"

#include <glob.h>

#include "rdcp/base/fd.hpp"
#include "rdcp/fs/metadata.hpp"

namespace rdcp::fs {
namespace {

bool exists(const std::string& path) {
  Stat status{};
  return ::lstat(path.c_str(), &status) == 0;
}

}  // namespace

std::string expand_home(const std::string& path) {
  if (!path.starts_with('~') || exists(path)) return path;
  const std::size_t slash = std::min(path.find('/'), path.size());
  const std::string home = home_directory(path.substr(1, slash - 1));
  return home.empty() ? path : home + path.substr(slash);
}

std::vector<std::string> expand_pattern(const std::string& path) {
  const std::string pattern = expand_home(path);
  if (pattern.find_first_of("*?[\\") == std::string::npos || exists(pattern)) return {pattern};

  glob_t storage{};
  const Handle<glob_t, globfree> matches(&storage);
  std::vector<std::string> paths;
  if (::glob(pattern.c_str(), 0, nullptr, matches.get()) == 0) {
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
  if (paths.empty()) paths.push_back(pattern);
  return paths;
}

}  // namespace rdcp::fs
