#include "rdcp/fs/source_guard.hpp"

#include <fcntl.h>

#include "rdcp/fs/reach.hpp"

namespace rdcp::fs {
namespace {

using Subject = wire::SourceQuery::About;

Error is_a_source(const char* harm) {
  return Error(Status::partial, harm).because("it is a source of this copy");
}

}  // namespace

void SourceGuard::protect_directory(const transfer::PlacePtr& directory, const char* harm) {
  if (overlap_of(directory) == Overlap::is_source) throw is_a_source(harm);
}

void SourceGuard::protect(const transfer::Location& entry, const char* harm) {
  Overlap overlap = overlap_of(entry.directory);
  if (overlap == Overlap::holds_sources) {
    const Stat holder = cached_status_of(directories_.open(entry.directory)->get());
    overlap = ask(Subject::name, {.inode = holder.st_ino}, entry.name);
  }
  if (overlap == Overlap::is_source) throw is_a_source(harm);
}

bool SourceGuard::is_name_of_a_source(int directory, const Stat& file) {
  return ask(Subject::inode, identity_of(directory, file)) != Overlap::no;
}

SourceGuard::Overlap SourceGuard::ask(Subject about, wire::Identity identity, std::string name) {
  const wire::SourceAnswer answer = ask_({0, about, std::move(identity), std::move(name)});
  if (answer.relation > Overlap::is_source) throw protocol_error("its answer is out of range");
  if (answer.problem.empty()) return answer.relation;
  throw Error(Status::partial, "cannot tell whether a source is in").because(answer.problem);
}

// The destination's top does not count as a source when it lies in one, as the walk leaves it out.
SourceGuard::Overlap SourceGuard::overlap_of(const transfer::PlacePtr& directory) {
  std::vector<transfer::PlacePtr> unknown;
  for (transfer::PlacePtr place = directory; place->overlap < 0; place = place->parent) {
    unknown.push_back(place);
    if (!place->parent) break;
  }
  for (; !unknown.empty(); unknown.pop_back()) {
    const transfer::PlacePtr& place = unknown.back();
    const bool inside =
        place->parent && (Overlap(place->parent->overlap.load()) == Overlap::is_source ||
                          (place->follow && lies_in_a_source(place)));
    place->overlap = static_cast<int>(
        inside ? Overlap::is_source : classify(directories_.open(place)->get(), !options_.dry_run));
  }
  return Overlap(directory->overlap.load());
}

// With -K a directory may be a link into the middle of a source.
bool SourceGuard::lies_in_a_source(const transfer::PlacePtr& link) {
  if (!S_ISLNK(status_of(directories_.open(link->parent)->get(), link->name.c_str()).st_mode))
    return false;
  transfer::PlacePtr top = link;
  while (top->parent) top = top->parent;
  const Stat destination = cached_status_of(directories_.open(top)->get());
  Stat below = cached_status_of(directories_.open(link)->get());
  for (std::string path = full_path(*link) + "/.."; !same_inode(below, destination);
       path += "/..") {
    const Fd above = open_path(path, O_PATH | O_DIRECTORY);
    if (!above && !leads_nowhere(errno)) throw path_error(Status::partial, "cannot examine");
    if (!above || same_inode(below, cached_status_of(above.get()))) return false;
    below = cached_status_of(above.get());
    if (classify(above.get(), !options_.dry_run && !is_confined()) == Overlap::is_source)
      return true;
  }
  return false;
}

SourceGuard::Overlap SourceGuard::classify(int directory, bool may_mark) {
  const Stat status = cached_status_of(directory);
  if (!sources_.may_hold(status.st_ino)) return Overlap::no;
  const wire::Identity identity = identity_of(directory, status);
  const Overlap overlap = ask(may_mark ? Subject::directory : Subject::directory_assumed, identity);
  return overlap == Overlap::needs_marker ? prove_by_marker(directory, identity) : overlap;
}

SourceGuard::Overlap SourceGuard::prove_by_marker(int directory, const wire::Identity& identity) {
  const std::lock_guard lock(marking_);
  const Stat before = status_of(directory);
  const std::string marker = hidden_.new_marker();
  if (!create_marker(directory, marker)) {
    return ask(Subject::directory_assumed, identity);
  }
  Overlap overlap{};
  try {
    overlap = ask(Subject::directory, identity, marker);
  } catch (...) {
    remove_hidden(directory, marker.c_str());
    throw;
  }
  remove_hidden(directory, marker.c_str());
  // The marker changed the directory's mtime. The directory may be a source, so the mtime is
  // restored, which only its owner can do.
  const std::array times{timespec{0, UTIME_OMIT}, before.st_mtim};
  if (::utimensat(directory, ".", times.data(), 0) != 0 && !leads_nowhere(errno)) {
    throw system_error(Status::partial, "cannot set the time of");
  }
  return overlap;
}

}  // namespace rdcp::fs
