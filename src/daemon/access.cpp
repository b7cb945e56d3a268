#include "access.hpp"

namespace rdcp::daemon {
namespace {

Error read_only(const std::string& name) {
  return Error(Status::start, "cannot change the export")
      .on(name)
      .because("it is read-only for this key")
      .hint("rdcpd needs --writable, or the key in the export's write list");
}

// With --inplace, a file that was interrupted could never be finished without changing it.
const char* destructive_option_of(const wire::Job& job) {
  if (job.sends) return job.copy.remove_source_files ? "--remove-source-files" : nullptr;
  if (job.copy.deletion != wire::Deletion::none) return "--delete";
  return job.copy.inplace ? "--inplace" : nullptr;
}

}  // namespace

const Key& key_of(const Settings& settings, const std::string& identity) {
  const Key* key = settings.find_key(identity);
  if (key == nullptr) throw Error(Status::start, "the key has been revoked");
  return *key;
}

Grant grant_for(const Settings& settings, const Key& key, const Address& peer,
                const wire::Open& open) {
  constexpr std::size_t kShownBytes = 100;
  const auto found = settings.exports.find(open.name);
  // A key is not told whether an export that it may not use exists.
  if (found == settings.exports.end() || !found->second.readers.contains(key.name)) {
    throw Error(Status::start, "this key has no export")
        .on(open.name.substr(0, kShownBytes))
        .hint("rdcp rdcp://HOST/ lists those that it has");
  }
  const Export& served = found->second;
  if (!served.admits(peer)) {
    throw Error(Status::start, "cannot use the export")
        .on(open.name)
        .because("its hosts_allow does not have " + peer.text());
  }
  if (open.writes && !served.writers.contains(key.name)) throw read_only(open.name);
  return {key.name,    open.name,   served.path, settings.user_for(served, key),
          open.writes, served.rules};
}

void check_job(const Grant& grant, const wire::Job& job) {
  if (!grant.writes && (!job.sends || job.copy.remove_source_files)) {
    throw read_only(grant.export_name);
  }
  if (const char* option = grant.rules.add_only ? destructive_option_of(job) : nullptr) {
    throw Error(Status::start, std::string("cannot use ") + option + " in the export")
        .on(grant.export_name)
        .because("it only takes new files");
  }
  if (job.sends ? job.from_stdin : job.to_stdout) {
    throw protocol_error("it asks for the daemon's own standard input or output");
  }
  if (job.nodes != 0 && !job.sends) throw protocol_error("a daemon is no node of a broadcast");
}

wire::Exports exports_for(const Settings& settings, const Key& key, const Address& peer) {
  wire::Exports list;
  for (const auto& [name, served] : settings.exports) {
    if (!served.readers.contains(key.name) || !served.admits(peer)) continue;
    list.exports.push_back({name, served.writers.contains(key.name), served.comment});
  }
  return list;
}

}  // namespace rdcp::daemon
