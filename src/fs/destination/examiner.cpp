#include "rdcp/fs/examiner.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "rdcp/fs/partial_file.hpp"
#include "rdcp/fs/reach.hpp"
#include "rdcp/transfer/rules.hpp"

namespace rdcp::fs {
namespace {

using transfer::Finding;
using Outcome = Finding::Outcome;
using wire::Kind;
using namespace wire::differs;

bool links_to(Node link, const std::string& target) {
  std::string current(target.size() + 1, '\0');
  const ssize_t length = ::readlinkat(link.fd, link.name, current.data(), current.size());
  return length == static_cast<ssize_t>(target.size()) && current.starts_with(target);
}

bool leads_to_device(Node node) {
  if (is_confined()) return false;
  Stat status{};
  if (!fresh_stat(node.fd, node.name, status, true) && !leads_nowhere(errno)) {
    throw system_error(Status::partial, "cannot examine");
  }
  return S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode);
}

// By the kernel's rule under fs.protected_hardlinks, which most hosts set.
bool may_link(Node node, const Stat& status) {
  if (::geteuid() == 0 || status.st_uid == ::geteuid()) return true;
  return S_ISREG(status.st_mode) && (status.st_mode & (S_ISUID | S_ISGID)) == 0 &&
         ::faccessat(node.fd, node.name, R_OK | W_OK, 0) == 0;
}

// Something outside the copy, which it is no error to lack.
struct Elsewhere {
  Elsewhere(DirectoryCache& directories, const transfer::PlacePtr& place, const std::string& name) {
    try {
      directory = directories.open(place);
      node = {directory->get(), name.c_str()};
      status = look_up(node.fd, node.name);
    } catch (const Error& error) {
      if (!leads_nowhere(error.number)) throw;
    }
  }

  DirectoryFd directory;
  Node node;
  std::optional<Stat> status;
};

}  // namespace

// An entry, and what has its name now.
struct Examiner::Spot {
  const transfer::Examination& page;
  const transfer::Incoming& item;
  const wire::Entry& entry;
  DirectoryFd directory;  // null where nothing will be done in it
  Node node;
  std::optional<Stat> old;
  std::unique_ptr<Followed> followed;  // with -K

  void follow_if_to_directory();
  bool holds(Kind kind) const { return old && kind_of(*old) == kind; }
  bool holds_its_kind() const { return holds(entry.kind); }
};

void Examiner::Spot::follow_if_to_directory() {
  try {
    followed = std::make_unique<Followed>(node.fd, *page.directory, entry.name);
    const Node far = followed->node();
    const std::optional<Stat> target = look_up(far.fd, far.name, far.follow);
    if (!target || !S_ISDIR(target->st_mode)) return;
    node = far;
    old = target;
  } catch (const Error& error) {
    // A link that leads nowhere is replaced, like a link to a file.
    if (is_failure(error)) throw;
  }
}

Examiner::Spot Examiner::spot_of(const transfer::Examination& page,
                                 const transfer::Incoming& item) {
  Spot spot{page, item, item.entry};
  const bool plain_file = item.entry.kind == Kind::file && page.bases.empty() && !item.leader;
  if (page.empty && (options_.dry_run || plain_file)) return spot;
  spot.directory = directories_.open(page.directory);
  spot.node = {spot.directory->get(), item.entry.name.c_str()};
  if (!page.empty) spot.old = look_up(spot.node.fd, spot.node.name);
  if (options_.keep_dirlinks && item.entry.kind == Kind::directory && spot.holds(Kind::link)) {
    spot.follow_if_to_directory();
  }
  return spot;
}

Finding Examiner::survey(const transfer::Examination& page, const transfer::Incoming& item) {
  try {
    if (item.entry.kind == Kind::directory && spot_of(page, item).holds_its_kind()) return {};
  } catch (Error& error) {
    return {.outcome = Outcome::failed,
            .problem = std::move(error).on(full_path(*page.directory, item.entry.name))};
  }
  return {Outcome::left};
}

Finding Examiner::examine(const transfer::Examination& page, const transfer::Incoming& item) {
  if (options_.list_only) return {Outcome::created};
  const wire::Entry& entry = item.entry;
  const auto path = [&] { return full_path(*page.directory, entry.name); };
  const bool device = entry.kind == Kind::char_device || entry.kind == Kind::block_device;
  if (!transfer::is_copied(entry.kind, options_) || (device && !metadata_.is_root())) {
    return {.outcome = Outcome::ignored,
            .problem = Error(Status::ok, "skipping non-regular file")
                           .on(relative_path(*page.directory, entry.name))};
  }
  try {
    const Spot spot = spot_of(page, item);
    if (is_left(spot)) return {Outcome::left};
    if (is_kept(spot)) {
      if (entry.kind != Kind::file) return {Outcome::left};
      const bool current = entry.inode && spot.holds_its_kind() &&
                           matches(spot, page.directory, spot.node, *spot.old) == Match::yes &&
                           differences(spot, spot.node, *spot.old, false) == 0;
      sync_if_recent(spot.node, *spot.old);
      return {Outcome::kept, {.current = current}};
    }
    return entry.kind == Kind::directory ? examine_directory(spot) : examine_content(spot);
  } catch (Error& error) {
    return {.outcome = Outcome::failed, .problem = unless_fatal(std::move(error), path())};
  }
}

// What rsync calls the transfer rules.
bool Examiner::is_left(const Spot& spot) const {
  const wire::Entry& entry = spot.entry;
  if (entry.too_new || (!spot.old && options_.existing)) return true;
  return entry.kind == Kind::file &&
         (entry.size < options_.min_size || entry.size > options_.max_size.value_or(UINT64_MAX));
}

bool Examiner::is_kept(const Spot& spot) const {
  const wire::Entry& entry = spot.entry;
  if (!spot.old || (entry.kind == Kind::directory && spot.holds_its_kind())) return false;
  return options_.ignore_existing ||
         (options_.update && entry.kind == Kind::file && spot.holds_its_kind() &&
          transfer::is_later(mtime_of(*spot.old), entry.attributes.mtime, options_.modify_window));
}

// Whether something of the entry's kind has its content.
Examiner::Match Examiner::matches(const Spot& spot, const transfer::PlacePtr& place, Node node,
                                  const Stat& status) {
  const wire::Entry& entry = spot.entry;
  const auto as_match = [](bool same) { return same ? Match::yes : Match::no; };
  if (entry.kind == Kind::link) return as_match(links_to(node, entry.target));
  if (entry.kind != Kind::file) return as_match(device_number_of(status) == entry.device);
  if (static_cast<std::uint64_t>(status.st_size) != entry.size) return Match::no;
  if (!options_.checksum) {
    const bool passes =
        options_.size_only ||
        (!options_.ignore_times &&
         transfer::same_time(mtime_of(status), entry.attributes.mtime, options_.modify_window));
    // Size and time are too little to give up the only other copy on, or to publish a link to a
    // file that must be verified.
    const bool must_compare =
        options_.remove_source_files || (options_.verify && place != spot.page.directory);
    if (!passes || !must_compare) return as_match(passes);
  }
  for (const auto& [compared, same] : spot.item.compared) {
    if (compared == place) return as_match(same);
  }
  return Match::unknown;
}

wire::Differences Examiner::differences(const Spot& spot, Node node, const Stat& status,
                                        bool written) {
  const wire::Entry& entry = spot.entry;
  const bool file = entry.kind == Kind::file;
  const Settings wanted = metadata_.settings_for(entry.attributes, entry.kind);
  int found = metadata_.lacking(wanted, status, node).differences();
  if (file && static_cast<std::uint64_t>(status.st_size) != entry.size) found |= kSize;
  if (written && !wanted.mtime) found |= kTimeIsNow;
  return static_cast<wire::Differences>(found);
}

// Another program may just have written it, and status 0 vouches for what the copy leaves as it is
// too. By default Linux starts to write data out after half a minute.
void Examiner::sync_if_recent(Node node, const Stat& status) {
  constexpr std::time_t kRecentSeconds = 300;
  if (options_.syncs() && !options_.dry_run &&
      (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) &&
      std::time(nullptr) - status.st_ctim.tv_sec < kRecentSeconds) {
    durability_.sync_old(node, status);
  }
}

// Everything but a directory.
Finding Examiner::examine_content(const Spot& spot) {
  const wire::Entry& entry = spot.entry;
  const bool file = entry.kind == Kind::file;
  if (spot.item.follower && !spot.item.leader) return {Outcome::follows};

  Finding finding{.prior = {.exists = spot.old.has_value(), .old_directory = !spot.page.empty},
                  .differences = kAbsent};
  if (spot.page.by_user && spot.old && (file || !spot.holds(Kind::link)) &&
      leads_to_device(spot.node) && !spot.holds_its_kind()) {
    if (!file)
      throw Error(Status::partial, "cannot replace device")
          .because("the source is no regular file");
    finding.prior.device = true;
    finding.outcome = Outcome::needed;
    return finding;
  }
  if (spot.holds(Kind::directory)) remover_.remove_directory({spot.page.directory, entry.name});
  if (spot.item.leader) return link_to_leader(spot, finding);

  Match match =
      spot.holds_its_kind() ? matches(spot, spot.page.directory, spot.node, *spot.old) : Match::no;
  if (match == Match::unknown)
    return {.outcome = Outcome::compare, .candidate = spot.page.directory};
  if (match == Match::yes && shares_an_inode_in_place(spot) && !may_share(spot, false))
    match = Match::no;
  if (match == Match::yes && options_.remove_source_files && !may_link(spot.node, *spot.old))
    match = Match::no;  // a copy of this user's own can be pinned while the source is removed
  if (file || !spot.old) {
    if (std::optional<Finding> settled = use_bases(spot, finding)) return *settled;
  }
  if (match == Match::yes) {
    const Settings missing = metadata_.lacking(metadata_.settings_for(entry.attributes, entry.kind),
                                               *spot.old, spot.node);
    finding.differences = missing.differences();
    finding.outcome = finding.differences == 0 ? Outcome::unchanged : Outcome::attributes;
    if (missing.empty() || may_change_attributes(spot)) {
      if (missing.empty()) sync_if_recent(spot.node, *spot.old);
      if (missing.empty() || options_.dry_run) return finding;
      apply(missing, spot.node);
      if (options_.syncs()) durability_.sync_old(spot.node, *spot.old);
      return finding;
    }
  }

  if (spot.holds_its_kind()) {
    finding.differences = differences(spot, spot.node, *spot.old, true);
    if (!file || options_.checksum) finding.differences |= kContent;
    finding.prior.mode = spot.old->st_mode & ALLPERMS;
  }
  protect(spot);
  finding.prior.shared =
      shares_an_inode_in_place(spot) &&
      (guard_.is_name_of_a_source(spot.node.fd, *spot.old) || !may_share(spot, true));
  finding.outcome = file ? Outcome::needed : Outcome::created;
  if (!file) make_special(spot);
  return finding;
}

// Call it before the entry's name is given to anything else.
void Examiner::protect(const Spot& spot) {
  if (spot.old && !spot.holds(Kind::directory))
    guard_.protect({spot.page.directory, spot.entry.name}, "not replacing");
}

// They would change at the source too, if the file is a hard link to one.
bool Examiner::may_change_attributes(const Spot& spot) {
  return may_change_in_place(*spot.old) && (spot.old->st_nlink == 1 || !spot.holds(Kind::file) ||
                                            !guard_.is_name_of_a_source(spot.node.fd, *spot.old));
}

bool Examiner::shares_an_inode_in_place(const Spot& spot) const {
  return options_.inplace && spot.entry.kind == Kind::file && spot.holds_its_kind() &&
         spot.old->st_nlink > 1;
}

// Names that differ at the source must not end in one inode. So it serves either one name that
// writes to it, or any number that it matches already. But nothing is known of a name that an
// option keeps, whose source an earlier move has removed, or that is another shard's or host's.
bool Examiner::may_share(const Spot& spot, bool writes) {
  const bool knows_all_names =
      !options_.remove_source_files && !options_.update && !options_.shard && !options_.gathered();
  if (writes && !knows_all_names) return false;
  const std::lock_guard lock(mutex_);
  const auto [found, first] =
      shared_files_.try_emplace({spot.old->st_dev, spot.old->st_ino}, writes);
  return first || (!writes && !found->second);
}

// Through links, two directories of the source could be moved into one, where a file of the second
// would replace one whose source has gone.
void Examiner::enter_once(Node directory) {
  if (!options_.keep_dirlinks || !options_.removes_sources()) return;
  const Stat status = status_of(directory.fd, directory.name, directory.follow);
  if (const std::lock_guard lock(mutex_); entered_.emplace(status.st_dev, status.st_ino).second)
    return;
  throw Error(Status::partial, "not moving anything into")
      .because("a link makes it the copy of another directory too");
}

// --link-dest. Returns a finding if the entry is linked, or must first be compared. Otherwise a new
// entry is described, as in rsync, by how it differs from the nearest thing to it.
std::optional<Finding> Examiner::use_bases(const Spot& spot, Finding& otherwise) {
  bool described = spot.holds_its_kind();
  for (const transfer::PlacePtr& base : spot.page.bases) {
    const Elsewhere like(directories_, base, spot.entry.name);
    if (!like.status || kind_of(*like.status) != spot.entry.kind) continue;
    const Match match = matches(spot, base, like.node, *like.status);
    if (match == Match::unknown) return Finding{.outcome = Outcome::compare, .candidate = base};
    wire::Differences found = differences(spot, like.node, *like.status, match == Match::no);
    if (match == Match::no && (spot.entry.kind != Kind::file || options_.checksum))
      found |= kContent;
    if (match == Match::yes && found == 0) {
      if (spot.old && same_inode(*spot.old, *like.status)) return std::nullopt;
      sync_if_recent(like.node, *like.status);
      try {
        make_link(spot, like.node);
        return Finding{Outcome::linked, otherwise.prior};
      } catch (const Error& error) {
        if (!refuses_hard_link(error.number)) throw;
        return std::nullopt;
      }
    }
    if (!std::exchange(described, true)) otherwise.differences = found;
  }
  return std::nullopt;
}

Finding Examiner::link_to_leader(const Spot& spot, Finding finding) {
  const transfer::Leader& leader = *spot.item.leader;
  const std::string name = leader.rewritten && options_.stages() ? hidden_.of(leader.location.name)
                                                                 : leader.location.name;
  const Elsewhere copy(directories_, leader.location.directory, name);
  const bool would_be_new = options_.dry_run && leader.rewritten && !options_.inplace;
  if (!would_be_new && copy.status && spot.old && same_inode(*copy.status, *spot.old)) {
    return {Outcome::unchanged, finding.prior};
  }
  if (spot.holds_its_kind()) finding.differences = differences(spot, spot.node, *spot.old, true);
  if (!copy.status && !options_.dry_run)
    throw Error(Status::partial, "cannot link").because(ENOENT);
  make_link(spot, copy.node);
  finding.outcome = Outcome::linked;
  return finding;
}

// Like a file, a link or a device is made under a hidden name.
void Examiner::put_in_place(const Spot& spot, const std::string& hidden_name) {
  try {
    hidden_.publish(spot.node.fd, spot.item);
  } catch (const Error&) {
    (void)::unlinkat(spot.node.fd, hidden_name.c_str(), 0);
    throw;
  }
}

void Examiner::make_link(const Spot& spot, Node to) {
  protect(spot);
  if (options_.dry_run) return;
  const std::string hidden = hidden_.of(spot.entry.name);
  if (::linkat(to.fd, to.name, spot.node.fd, hidden.c_str(), 0) != 0) {
    throw system_error(Status::partial, "cannot link");
  }
  put_in_place(spot, hidden);
}

// Symbolic links, devices, FIFOs and sockets.
void Examiner::make_special(const Spot& spot) {
  if (options_.dry_run) return;
  const wire::Entry& entry = spot.entry;
  const std::string hidden = hidden_.of(entry.name);
  const Node made{spot.node.fd, hidden.c_str()};
  Settings wanted = metadata_.settings_for(entry.attributes, entry.kind);
  if (!wanted.mode && entry.kind != Kind::link) {
    if (spot.old && !spot.holds(Kind::link) && !spot.holds(Kind::directory)) {
      wanted.mode = allowed_mode(spot.old->st_mode & ALLPERMS, entry.kind);
    } else if (wanted.gid) {
      wanted.mode =
          entry.attributes.mode & hidden_.inherited_permissions(made.fd, *spot.page.directory);
    }
  }
  // Like a file, it is private until it has its owner.
  const mode_t mode =
      type_bits_of(entry.kind) | (entry.attributes.mode & (wanted.mode ? S_IRWXU : ACCESSPERMS));
  if ((entry.kind == Kind::link
           ? ::symlinkat(entry.target.c_str(), made.fd, made.name)
           : ::mknodat(made.fd, made.name, mode, native_device_number(entry.device))) != 0) {
    throw system_error(Status::partial, "cannot create");
  }
  std::optional<Error> attribute_problem;
  try {
    Settings settings = metadata_.lacking(wanted, status_of(made.fd, made.name), made);
    settings.mtime = wanted.mtime;
    apply(settings, made);
  } catch (const Error& error) {
    attribute_problem = error;
  }
  put_in_place(spot, hidden);
  if (attribute_problem) throw std::move(*attribute_problem);
}

Finding Examiner::examine_directory(const Spot& spot) {
  if (spot.holds_its_kind()) {
    enter_once(spot.node);
    return enter(spot.node, *spot.old, spot.entry.attributes);
  }
  protect(spot);
  if (spot.old && !options_.dry_run && ::unlinkat(spot.node.fd, spot.node.name, 0) != 0 &&
      errno != ENOENT && errno != EISDIR) {  // another run may have been quicker
    throw system_error(Status::partial, "cannot make way for directory");
  }
  Finding finding = make_directory(spot.node, *spot.page.directory, spot.entry.attributes.mode,
                                   spot.entry.attributes);
  enter_once(spot.node);
  finding.prior.exists = spot.old.has_value();
  settle_inheritance(spot.node, spot.entry.attributes);
  for (const transfer::PlacePtr& base : spot.page.bases) {
    const Elsewhere like(directories_, base, spot.entry.name);
    if (!like.status || !S_ISDIR(like.status->st_mode)) continue;
    finding.differences = differences(spot, like.node, *like.status, false);
    break;
  }
  return finding;
}

}  // namespace rdcp::fs
