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

// Hosts that share a file system agree on its inodes' numbers and times. Two file systems may have
// the same numbers too, so the times must match, unless the directory has changed of late.
bool see_alike(const wire::View& own, const wire::View& reference,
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
  return std::ranges::equal(own.operands, reference.operands, is_same) &&
         std::ranges::equal(own.asked, reference.asked, is_same);
}

// The movers that see the same directories.
struct Camp {
  const Views* views = nullptr;
  std::size_t movers = 0;

  // An empty source is never the better one, as --delete would mirror it. Otherwise the numbers and
  // the destination's content must not point different ways.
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

Error sees_another(const char* side, const wire::View& own, const wire::View& reference) {
  const bool bare = content_of(own) < content_of(reference);
  return Error(Status::selection,
               std::string("it does not see the same ") + side + " as the other movers")
      .because(bare ? "a directory there is empty or missing" : "")
      .hint("see that it mounts the same file systems");
}

}  // namespace

std::optional<Error> objection_to(const Views& own, const Views& reference, bool before_writing) {
  if (!see_alike(own.source, reference.source))
    return sees_another("source", own.source, reference.source);
  if (!see_alike(own.destination, reference.destination, !before_writing))
    return sees_another("destination", own.destination, reference.destination);
  if (is_read_only(own.destination) && !is_read_only(reference.destination)) {
    return Error(Status::selection, "it has the destination mounted read-only");
  }
  return std::nullopt;
}

Election elect(std::span<const Views* const> candidates) {
  std::vector<Camp> camps;
  for (const Views* views : candidates) {
    const auto found = std::ranges::find_if(camps, [&](const Camp& camp) {
      return see_alike(camp.views->source, views->source) &&
             see_alike(camp.views->destination, views->destination);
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
