#include "rdcp/fs/source_index.hpp"

#include <algorithm>

#include "rdcp/base/host.hpp"
#include "rdcp/fs/reach.hpp"
#include "rdcp/transfer/request.hpp"
#include "rdcp/transfer/rules.hpp"

namespace rdcp::fs {
namespace {

using Answer = wire::SourceAnswer::Relation;
using About = wire::SourceQuery::About;

std::uint64_t hash_in(std::uint64_t directory_inode, std::string_view name) {
  return transfer::hash_of_name(name) ^ directory_inode;
}

}  // namespace

void SourceIndex::add(const transfer::PlacePtr& place, const Stat& status, bool whole) {
  const std::lock_guard lock(mutex_);
  Directory& directory =
      by_inode_.try_emplace({status.st_ino, status.st_dev}, Directory{place}).first->second;
  directory.whole = directory.whole || whole;
}

void SourceIndex::add_directory(const transfer::PlacePtr& place, const Stat& status) {
  add(place, status, true);
}

void SourceIndex::add_name(const transfer::PlacePtr& holder, std::string_view name) {
  std::unique_lock lock(mutex_);
  if (last_holder_.first != holder) {
    lock.unlock();
    const Stat status = cached_status_of(directories_.open(holder)->get());
    add(holder, status, false);
    lock.lock();
    last_holder_ = {holder, status.st_ino};
  }
  names_.insert(hash_in(last_holder_.second, name));
}

void SourceIndex::add_target_of(const std::string& link) {
  for (const std::string& path : follow_links(link)) {
    const std::optional<Stat> status = look_up_path(path, false);
    const transfer::Operand parts(path);
    if (status && S_ISDIR(status->st_mode)) {
      add_directory(transfer::make_place(nullptr, path), *status);
    } else if (status && !parts.names.empty()) {
      add_name(transfer::make_place(nullptr, parts.directory), parts.names.front());
    }
  }
}

void SourceIndex::add_linked_file(const Stat& status) {
  const std::lock_guard lock(mutex_);
  linked_files_.emplace(status.st_ino, status.st_dev);
}

// With 64 bits per source directory, one destination directory in 64 causes a needless query.
wire::InodeFilter SourceIndex::filter() {
  const std::lock_guard lock(mutex_);
  wire::InodeFilter filter{Bytes(std::clamp<std::size_t>(8 * by_inode_.size(), 512, 2 * kMiB))};
  for (const auto& [key, directory] : by_inode_) filter.add(key.first);
  return filter;
}

Answer SourceIndex::answer(const wire::SourceQuery& query) {
  if (query.about == About::inode)
    return is_linked_file(query.identity) ? Answer::is_source : Answer::no;
  if (query.about != About::name) return answer_for_directory(query);
  const std::lock_guard lock(mutex_);
  return names_.contains(hash_in(query.identity.inode, query.name)) ? Answer::is_source
                                                                    : Answer::no;
}

Answer SourceIndex::answer_for_directory(const wire::SourceQuery& query) {
  const std::uint64_t inode = query.identity.inode;
  std::unique_lock lock(mutex_);
  const std::vector<std::pair<Key, Directory>> alike(by_inode_.lower_bound({inode, 0}),
                                                     by_inode_.upper_bound({inode, UINT64_MAX}));
  lock.unlock();
  Answer answer = Answer::no;
  for (const auto& [key, directory] : alike) {
    const DirectoryFd fd = directories_.open(directory.place);
    const wire::Identity own = identity_of(fd->get(), status_of(fd->get()));
    const Sameness sameness = compare(own, query.identity);
    if (sameness == Sameness::different) continue;
    if (sameness == Sameness::possible && query.about == About::directory_assumed) {
      if (own.local && query.identity.local) continue;  // as on hosts that were made from one image
    } else if (sameness == Sameness::possible) {
      if (query.name.empty()) return Answer::needs_marker;
      if (!look_up(fd->get(), query.name.c_str())) continue;
    }
    answer = std::max(answer, directory.whole ? Answer::is_source : Answer::holds_sources);
  }
  return answer;
}

// A false positive costs little: the file is replaced instead of being written in place.
bool SourceIndex::is_linked_file(const wire::Identity& file) {
  const std::lock_guard lock(mutex_);
  if (file.local && file.kernel == kernel_identity())
    return linked_files_.contains({file.inode, file.device});
  const auto found = linked_files_.lower_bound({file.inode, 0});
  return found != linked_files_.end() && found->first == file.inode;
}

}  // namespace rdcp::fs
