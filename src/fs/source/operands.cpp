// The Walker's first step: from the user's operands to the top directory of the transfer.
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "listing.hpp"
#include "rdcp/fs/reach.hpp"
#include "rdcp/fs/walker.hpp"

namespace rdcp::fs {
namespace {

using Role = Mention::Role;
using Shape = wire::Begin::Shape;

constexpr std::size_t kMostSourceIdentities = 1024;

// Operands in one directory share its Place, and so a descriptor.
class Places {
 public:
  const transfer::PlacePtr& operator[](const std::string& path) {
    transfer::PlacePtr& place = places_[path];
    if (!place) place = transfer::make_place(nullptr, path);
    return place;
  }

 private:
  std::map<std::string, transfer::PlacePtr> places_;
};

bool is_excluded(const transfer::Operand& operand, bool directory, const transfer::Filter& filter) {
  if (filter.empty() || operand.names.empty()) return false;
  return filter.excludes(fmt::format("{}", fmt::join(operand.names, "/")), directory);
}

void select(const transfer::Operand& operand, std::size_t order, Places& places,
            std::shared_ptr<Selection>& top) {
  std::shared_ptr<Selection>* level = &top;
  transfer::PlacePtr holder = places[operand.directory];
  for (const std::string& text : operand.names) {
    if (!*level) *level = std::make_shared<Selection>();
    Name& name = (**level)[text];
    const bool last = &text == &operand.names.back();
    const Role role = !last              ? Role::implied
                      : operand.contents ? Role::named_with_slash
                                         : Role::named;
    if (name.mentions.empty() || name.mentions.back().role != role ||
        name.mentions.back().holder != holder) {
      name.mentions.push_back({role, holder, order, nullptr});
    }
    if (!last) holder = places[full_path(*holder, text)];
    level = &name.below;
  }
}

}  // namespace

std::string Walker::under_base(const std::string& path) const {
  if (!base_) return path;
  return path == "." ? *base_ : full_path(transfer::Place{nullptr, *base_}, path);
}

Walker::Source Walker::look_for(std::string path) {
  const std::string full = under_base(path);
  Source source{std::move(path)};
  progress_(transfer::make_place(nullptr, full), {});
  // The command line refuses this with -R, but a wildcard may match it, and a peer may not care.
  if (const auto names = transfer::Operand(source.path, options_.relative).names;
      std::count(names.begin(), names.end(), "..") > 0) {
    source.problem = Error(Status::partial, "cannot copy")
                         .on(full)
                         .because("with -R its \"..\" would lead out of the destination");
    return source;
  }
  // With the dot, a directory that cannot be entered fails here, before its mode is passed on.
  const std::string probe = full.ends_with('/') ? full + '.' : full;
  Stat status{};
  if (!stat_path(probe, status, options_.copy_links)) {
    const Error error = path_error(Status::partial, "cannot find source").on(full);
    // As in rsync, the directory that it is in must be there.
    const std::string holder = transfer::Operand(source.path, options_.relative).directory;
    if (error.number != ENOENT || !options_.ignore_missing_args ||
        !stat_path(under_base(holder), status)) {
      source.problem = error;
    }
    return source;
  }
  source.directory = S_ISDIR(status.st_mode);
  source.usable = !source.directory || options_.copies_directories();
  if (!source.usable) source.problem = Error(Status::ok, "skipping directory").on(full);
  return source;
}

Walker::Start Walker::start(const std::vector<Source>& sources) {
  Start start;
  Places places;
  Listing::Recipe top;
  std::shared_ptr<Selection> selection;
  if (base_ && !open_path(*base_ + "/.", O_PATH)) {
    throw path_error(Status::selection, "cannot enter the source directory").on(*base_);
  }

  std::size_t order = 0;
  for (const Source& source : sources) {
    if (source.problem) start.problems.push_back(*source.problem);
    if (!source.usable) continue;
    transfer::Operand operand(source.path, options_.relative);
    operand.directory = under_base(operand.directory);
    if (is_excluded(operand, source.directory, filter_)) continue;  // and the way to it
    select(operand, ++order, places, selection);
    if (source.directory && options_.deletion != wire::Deletion::none &&
        start.begin.sources.size() < kMostSourceIdentities) {
      start.begin.sources.push_back(
          identity_of(open_path(under_base(source.path) + "/.", O_PATH).get(), ""));
    }
    if (!operand.names.empty() && (!operand.names_top || start.begin.top)) continue;
    const transfer::PlacePtr& place = places[operand.directory];
    try {
      const DirectoryFd directory = directories_.open(place);
      const Stat status = look_up(directory->get(), "").value_or(Stat{});
      if (!start.begin.top && options_.list_only)
        start.begin.top_size = static_cast<std::uint64_t>(status.st_size);
      if (!start.begin.top) start.begin.top = metadata_.describe(status, {directory->get(), "."});
      if (!operand.names.empty()) continue;
      top.contents.push_back(
          std::make_shared<const Contents>(Contents{place, order, status.st_dev, status.st_ino}));
    } catch (Error& error) {
      start.problems.push_back(std::move(error).on(operand.directory));
    }
  }

  for (const Error& problem : start.problems) {
    start.begin.faulty = start.begin.faulty || problem.status != Status::ok;
  }
  if (!sources.empty() && std::all_of(sources.begin(), sources.end(), [](const Source& source) {
        return source.directory && !source.usable;
      })) {
    start.problems.push_back(Error(Status::partial, "nothing was copied")
                                 .because("every source is a directory")
                                 .hint("add -a, or -r, to copy directories"));
  }
  top.selection = std::move(selection);
  const auto listing = std::make_shared<Listing>(std::move(top));
  start.begin.shape = start.begin.top ? Shape::many : shape_of(*listing);
  start.top = listing;
  return start;
}

// By rsync's rule, DEST can be the copy's own name only if there is one entry in all.
Shape Walker::shape_of(const Listing& top) {
  const auto first_entries = [&](const transfer::Cursor& cursor, std::size_t enough) {
    Listing fresh(static_cast<const Listing&>(cursor).recipe);
    std::vector<transfer::Found> found;
    for (bool more = true; more && found.size() < enough;) {
      transfer::Page page = list(fresh, {});  // the walk will meet its problems again
      std::move(page.found.begin(), page.found.end(), std::back_inserter(found));
      more = page.more;
    }
    return found;
  };
  const std::vector<transfer::Found> found = first_entries(top, 2);
  if (found.empty()) return Shape::nothing;
  if (found.size() > 1 || top.recipe.selection->at(found[0].entry.name).mentions.size() > 1) {
    return Shape::many;
  }
  if (!found[0].contents) return Shape::one_file;
  return first_entries(*found[0].contents, 1).empty() ? Shape::one_empty_directory : Shape::many;
}

}  // namespace rdcp::fs
