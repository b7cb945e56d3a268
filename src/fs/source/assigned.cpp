// The Walker's work for a mover, which is given directories by their paths and entries by their
// names. It finds both by the rules of any walk, so it reaches only what the operands select.
#include <algorithm>

#include "listing.hpp"
#include "rdcp/fs/walker.hpp"

namespace rdcp::fs {
namespace {

std::uint32_t hash_of_holder(const Contents& contents) {
  return static_cast<std::uint32_t>(transfer::hash_of_name(full_path(*contents.place)));
}

}  // namespace

void Walker::name_device(dev_t device, const std::string& path) {
  const std::lock_guard lock(naming_);
  device_names_.try_emplace(device, transfer::hash_of_name(path));
}

std::uint64_t Walker::name_of_device(dev_t device) {
  if (!options_.by_movers()) return device;
  const std::lock_guard lock(naming_);
  const auto found = device_names_.find(device);
  return found != device_names_.end() ? found->second : 0;
}

// A name that comes without its holders is looked for in each directory of a union.
void Walker::add_occurrences(const Recipe& recipe, const wire::Name& name, NameTable& table) {
  Name& added = table[name.text];
  if (recipe.named) {
    const auto selected = recipe.named->find(std::pmr::string(name.text));
    if (selected != recipe.named->end()) added = selected->second;
  }
  for (const std::shared_ptr<const Contents>& contents : recipe.contents) {
    const bool holds =
        !recipe.is_union() ||
        (name.holders.empty()
             ? look_up(directories_.open(contents->place)->get(), name.text.c_str()).has_value()
             : std::ranges::count(name.holders, hash_of_holder(*contents)) > 0);
    if (!holds) continue;
    added.occurrences.push_back({Occurrence::Reason::found, contents->place, contents->operand,
                                 contents, name.no_directory});
  }
}

// The mover that first examined the name has reported all its problems but the file system's
// failures, which may not recur.
std::shared_ptr<const Recipe> Walker::recipe_in(const Recipe& parent, const std::string& name,
                                                const wire::Identity& destination) {
  NameTable table;
  add_occurrences(parent, {name}, table);
  transfer::Page page;
  examine(parent, std::move(table), destination, Purpose::look_ahead, page);
  throw_failures(page.problems);
  if (page.found.empty() && !page.problems.empty()) throw Error(page.problems.front());
  if (page.found.empty() || !page.found.front().contents)
    throw Error(Status::vanished, "directory has vanished:");
  const Recipe& recipe = static_cast<const Listing&>(*page.found.front().contents).recipe;
  for (const auto& contents : recipe.contents)
    name_device(contents->device, full_path(*contents->place));
  return std::make_shared<const Recipe>(recipe);
}

std::shared_ptr<const Recipe> Walker::recipe_of(const std::string& directory,
                                                const wire::Identity& destination) {
  try {
    return recipes_.value().find(directory, [&](const Recipe& parent, const std::string& name) {
      return recipe_in(parent, name, destination);
    });
  } catch (Error& error) {
    if (error.path.empty()) error.path = directory;
    throw;
  }
}

transfer::CursorPtr Walker::open(const std::string& directory, const wire::Identity& destination) {
  return std::make_shared<Listing>(*recipe_of(directory, destination), tables_);
}

wire::Names Walker::read_names(transfer::Cursor& cursor, std::size_t enough,
                               std::vector<Error>& problems) {
  // A page of names that 4,096 sources share still fits in a frame after this many holders.
  constexpr std::size_t kEnoughHolders = 64 * kKiB;
  auto& listing = static_cast<Listing&>(cursor);
  wire::Names read{.more = true};
  for (std::size_t holders = 0;
       read.more && read.names.size() < enough && holders < kEnoughHolders;) {
    transfer::Page page;
    for (const auto& [text, name] : listing.take(directories_, progress_, page)) {
      wire::Name& added = read.names.emplace_back(wire::Name{
          std::string(text), std::ranges::all_of(name.occurrences, &Occurrence::no_directory)});
      for (const Occurrence& occurrence : name.occurrences) {
        if (!listing.recipe.is_union() || !occurrence.found_in ||
            added.holders.size() == wire::kMaxListItems)
          continue;
        added.holders.push_back(hash_of_holder(*occurrence.found_in));
      }
      holders += added.holders.size();
    }
    problems.insert(problems.end(), page.problems.begin(), page.problems.end());
    read.more = page.more;
    read.whole = page.whole;
  }
  return read;
}

transfer::Page Walker::examine(const wire::CopyNames& assignment,
                               const wire::Identity& destination) {
  transfer::Page page;
  try {
    const std::shared_ptr<const Recipe> recipe = recipe_of(assignment.directory, destination);
    NameTable table;
    for (const wire::Name& name : assignment.names) add_occurrences(*recipe, name, table);
    examine(*recipe, std::move(table), destination, Purpose::copy, page);
    prune(page, destination);
  } catch (Error& error) {
    if (error.path.empty()) error.path = assignment.directory;
    page.problems.push_back(std::move(error));
  }
  // The mover that had these names before may have moved them.
  if (assignment.again && options_.removes_sources()) {
    std::erase_if(page.problems,
                  [](const Error& problem) { return problem.status == Status::vanished; });
  }
  return page;
}

}  // namespace rdcp::fs
