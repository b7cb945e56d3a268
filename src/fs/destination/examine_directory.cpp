// The Examiner's work on a directory: it is made or entered, so that entries can go into it.
#include <fcntl.h>

#include "rdcp/fs/examiner.hpp"

namespace rdcp::fs {

using transfer::Finding;
using wire::Kind;

// A directory that is part of the copy is kept writable until it is finished.
Finding Examiner::enter(Node node, const Stat& status,
                        const std::optional<wire::Attributes>& attributes) {
  Finding finding;
  if (!attributes) return finding;
  const Settings wanted = metadata_.settings_for(*attributes, Kind::directory);
  const bool granted = !options_.dry_run && grant_owner_access(node, status);
  if (granted) finding.prior.mode = status.st_mode & ALLPERMS;
  finding.differences = metadata_.lacking(wanted, status, node).differences();
  if (finding.differences == 0) {
    sync_if_recent(node, status);
    return finding;
  }
  finding.outcome = Finding::Outcome::attributes;
  if (options_.dry_run) return finding;
  metadata_.shield(wanted, status, node, granted || wanted.mode ? S_IRWXU : 0);
  if ((finding.differences & wire::differs::kMode) != 0) settle_inheritance(node, *attributes);
  return finding;
}

// With -p and no group to keep, the set-group-ID bit decides the group of what is made in a
// directory. So that bit cannot wait until the directory is finished.
void Examiner::settle_inheritance(Node directory, const wire::Attributes& attributes) {
  if (options_.dry_run || !options_.perms ||
      metadata_.settings_for(attributes, Kind::directory).gid)
    return;
  const mode_t mode = status_of(directory.fd, directory.name, directory.follow).st_mode;
  if (((mode ^ attributes.mode) & S_ISGID) == 0) return;
  try {
    apply({.mode = (mode & ALLPERMS) ^ S_ISGID}, directory);
  } catch (const Error& error) {
    if (error.number != EPERM) throw;  // a refusal is reported when the whole mode is set
  }
}

// It is private at first if its mode or its group is still to be set, as it might otherwise let in
// someone whom those will shut out.
Finding Examiner::make_directory(Node node, const transfer::Place& parent, mode_t mode,
                                 const std::optional<wire::Attributes>& attributes) {
  Finding finding{.outcome = Finding::Outcome::created, .differences = wire::differs::kAbsent};
  if (options_.dry_run) return finding;
  Settings wanted = attributes ? metadata_.settings_for(*attributes, Kind::directory) : Settings();
  const bool starts_private = wanted.mode || wanted.gid;
  mode &= ACCESSPERMS;
  const bool made = ::mkdirat(node.fd, node.name, (starts_private ? 0 : mode) | S_IRWXU) == 0;
  if (!made && errno != EEXIST) throw system_error(Status::partial, "cannot create directory");
  if (made && (wanted.mode || (!starts_private && (mode & S_IRWXU) == S_IRWXU))) return finding;

  const Stat status = status_of(node.fd, node.name);
  if (!S_ISDIR(status.st_mode))
    throw Error(Status::partial, "cannot create directory").because(EEXIST);
  if (!made) {  // another run got there first
    finding.prior = enter(node, status, attributes).prior;
    finding.outcome = Finding::Outcome::attributes;
    return finding;
  }
  const mode_t inherited =
      starts_private ? hidden_.inherited_permissions(node.fd, parent) : status.st_mode;
  finding.prior.mode = wanted.mode = (status.st_mode & S_ISGID) | (mode & inherited);
  // Without -p a later run would keep the private mode, so it must not outlast this call.
  if (starts_private) metadata_.set_access(wanted, status, node, S_IRWXU);
  return finding;
}

}  // namespace rdcp::fs
