#include "listing.hpp"

#include "rdcp/transfer/rules.hpp"

namespace rdcp::fs {

Error vanished_if_missing(Error error, std::string path) {
  if (error.number == ENOENT) error = Error(Status::vanished, "file has vanished:");
  return std::move(error).on(std::move(path));
}

Selection Listing::take(DirectoryCache& directories, const Progress& progress,
                        transfer::Page& page) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(started_, true) && recipe.selection) names_ = *recipe.selection;
  const bool streaming = recipe.contents.size() == 1 && !recipe.selection;
  while (next_ < recipe.contents.size() && (!streaming || names_.size() < wire::kPageEntries)) {
    const transfer::PlacePtr& place = recipe.contents[next_]->place;
    progress(place, {});
    try {
      read_name(directories);
    } catch (const Error& error) {
      page.problems.push_back(vanished_if_missing(error, full_path(*place)));
      whole_ = false;
      stream_.reset();
      ++next_;
    }
  }
  Selection taken;
  while (!names_.empty() && taken.size() < wire::kPageEntries) {
    taken.insert(taken.end(), names_.extract(names_.begin()));
  }
  page.more = next_ < recipe.contents.size() || !names_.empty();
  page.whole = whole_ && !recipe.contents.empty();
  return taken;
}

void Listing::read_name(DirectoryCache& directories) {
  const std::shared_ptr<const Contents>& contents = recipe.contents[next_];
  if (!stream_) stream_.emplace(directories.open(contents->place)->get());
  const char* name = stream_->next();
  if (name == nullptr) {
    stream_.reset();
    ++next_;
  } else if (!transfer::is_partial_name(name)) {
    names_[name].mentions.push_back(
        {Mention::Role::found, contents->place, contents->operand, contents});
  }
}

}  // namespace rdcp::fs
