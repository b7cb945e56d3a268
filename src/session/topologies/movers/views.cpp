#include "views.hpp"

#include <algorithm>

namespace rdcp::session {
namespace {

// Rises with how much of the paths exists. At a bare mount point the least does.
std::int64_t content_of(const std::vector<wire::PathView>& paths) {
  std::int64_t content = 0;
  for (const wire::PathView& path : paths)
    content -= 2 * std::int64_t{path.missing} + (path.empty ? 1 : 0);
  return content;
}

std::int64_t content_of(const wire::View& view) {
  return content_of(view.operands) + content_of(view.asked);
}

std::ptrdiff_t shared_paths_of(const Views& views) {
  std::ptrdiff_t shared = 0;
  for (const auto* paths : {&views.source.operands, &views.source.asked,
                            &views.destination.operands, &views.destination.asked}) {
    shared += std::ranges::count_if(
        *paths, [](const wire::PathView& path) { return !path.identity.local; });
  }
  return shared;
}

bool is_read_only(const wire::View& view) {
  return std::ranges::any_of(view.operands, &wire::PathView::read_only);
}

// Returns the first path of `own` that is another directory than in `reference`, or null. Hosts
// that share a file system agree on its inodes' numbers and times. Two file systems may have the
// same numbers too, so the ctimes must also match, unless the directory has just changed.
const wire::PathView* first_difference(const wire::View& own, const wire::View& reference,
                                       bool may_have_been_made = false) {
  constexpr std::int64_t kRecentSeconds = 600;
  const std::int64_t recently =
      std::max(std::min(own.seconds, reference.seconds), kRecentSeconds) - kRecentSeconds;
  const auto is_same = [&](const wire::PathView& one, const wire::PathView& other) {
    const wire::Identity& a = one.identity;
    const wire::Identity& b = other.identity;
    if (may_have_been_made && one.missing < other.missing) return true;
    if (a.inode != b.inode) return false;
    if (a.local && b.local) return a.kernel == b.kernel && a.device == b.device;
    return one.ctime == other.ctime || std::max(one.ctime.seconds, other.ctime.seconds) >= recently;
  };
  for (const auto paths : {&wire::View::operands, &wire::View::asked}) {
    for (std::size_t index = 0; index < (own.*paths).size(); ++index) {
      const wire::PathView& path = (own.*paths)[index];
      if (index >= (reference.*paths).size() || !is_same(path, (reference.*paths)[index]))
        return &path;
    }
  }
  return nullptr;
}

// The movers that see the same directories.
struct Camp {
  const Views* views = nullptr;
  std::size_t movers = 0;

  // The camp that sees more of the source wins, as --delete would mirror an empty one. Otherwise a
  // camp must have no fewer movers, and see no less of the destination, and be ahead in one of
  // those or in how many of its paths are on shared file systems.
  bool beats(const Camp& other) const {
    const std::int64_t source = content_of(views->source) - content_of(other.views->source);
    if (source != 0) return source > 0;
    const std::int64_t destination =
        content_of(views->destination) - content_of(other.views->destination);
    if (movers < other.movers || destination < 0) return false;
    return movers > other.movers || destination > 0 ||
           shared_paths_of(*views) > shared_paths_of(*other.views);
  }
};

}  // namespace

std::optional<Error> objection_to(const Views& own, const Views& reference, bool before_writing) {
  const wire::PathView* source = first_difference(own.source, reference.source);
  const wire::PathView* path =
      source != nullptr ? source
                        : first_difference(own.destination, reference.destination, !before_writing);
  if (path != nullptr) {
    return Error(Status::selection, std::string("it does not see the same ") +
                                        (source != nullptr ? "source" : "destination") +
                                        " as the other movers at")
        .on(path->path)
        .because(path->missing > 0 ? "it is missing there"
                 : path->empty     ? "it is empty there"
                                   : "")
        .hint("see that it mounts the same file systems");
  }
  if (is_read_only(own.destination) && !is_read_only(reference.destination)) {
    return Error(Status::selection, "it has the destination mounted read-only");
  }
  return std::nullopt;
}

Election elect(std::span<const Views* const> candidates) {
  std::vector<Camp> camps;
  for (const Views* views : candidates) {
    const auto found = std::ranges::find_if(camps, [&](const Camp& camp) {
      return first_difference(views->source, camp.views->source) == nullptr &&
             first_difference(views->destination, camp.views->destination) == nullptr;
    });
    Camp& camp = found != camps.end() ? *found : camps.emplace_back(Camp{views});
    ++camp.movers;
    if (is_read_only(camp.views->destination)) camp.views = views;
  }
  for (const Camp& camp : camps) {
    const auto is_beaten = [&](const Camp& other) { return &other == &camp || camp.beats(other); };
    if (std::ranges::all_of(camps, is_beaten)) return {camp.views, camp.movers};
  }
  return {};
}

bool shows_content(const wire::View& source) { return content_of(source.operands) == 0; }

}  // namespace rdcp::session
