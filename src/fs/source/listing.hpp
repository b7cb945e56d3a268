// The names in one directory of the transfer, which several sources may contribute to.
#pragma once

#include <map>

#include "rdcp/fs/directory_cache.hpp"
#include "rdcp/fs/metadata.hpp"

namespace rdcp::fs {

// A source directory whose contents are wanted.
struct Contents {
  transfer::PlacePtr place;
  std::size_t operand = 0;
  dev_t device = 0;
  ino_t inode = 0;
  std::shared_ptr<const Contents> above;  // within its operand
};

// One reason to look at a name.
struct Mention {
  enum class Role : std::uint8_t { found, named, named_with_slash, implied };
  Role role = Role::found;
  transfer::PlacePtr holder;
  std::size_t operand = 0;
  std::shared_ptr<const Contents> found_in;
};

struct Selection;
struct Name {
  std::vector<Mention> mentions;
  std::shared_ptr<Selection> below;
};
// What the operands name in one directory. Under -R these form a tree.
struct Selection : std::map<std::string, Name> {};

// One directory is read as it is needed. A union must be read whole, to find the names in common.
class Listing final : public transfer::Cursor {
 public:
  struct Recipe {
    std::string prefix;  // its path in the transfer and a slash, if the filter needs them
    std::uint32_t depth = 0;
    std::vector<std::shared_ptr<const Contents>> contents;
    std::shared_ptr<const Selection> selection;
  };

  explicit Listing(Recipe made_from) : recipe(std::move(made_from)) {}

  // The next page of names. Sets all but `found` in the page.
  Selection take(DirectoryCache& directories, const Progress& progress, transfer::Page& page);

  const Recipe recipe;

 private:
  void read_name(DirectoryCache& directories);

  std::mutex mutex_;
  bool started_ = false;
  bool whole_ = true;
  std::size_t next_ = 0;
  std::optional<NameStream> stream_;
  Selection names_;
};

// A failure to look at something that a listing had shown.
Error vanished_if_missing(Error error, std::string path);

}  // namespace rdcp::fs
