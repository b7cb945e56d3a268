#include "transfer_log.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "rdcp/net/endpoint.hpp"

namespace rdcp::daemon {
namespace {

// In the order of fs::Alteration. Each is a file's action, and the name of a transfer's count.
constexpr std::array<std::string_view, 4> kAlterations{"stored", "directory", "attributes",
                                                       "deleted"};

std::string_view direction_of(std::optional<bool> sends) {
  return !sends ? "none" : *sends ? "out" : "in";
}

std::string_view yes_or_no(bool value) { return value ? "yes" : "no"; }

}  // namespace

LogLine transfer_line(std::string_view event, const Grant& grant, const Address& peer,
                      pid_t process) {
  LogLine line(event);
  if (!grant.key.empty()) line.add("key", grant.key);
  line.add("peer", net::endpoint_of(peer).text()).add("export", grant.export_name);
  if (!grant.user.empty()) line.add("user", grant.user);
  return line.add("pid", static_cast<std::uint64_t>(process));
}

LogLine TransferLog::line(std::string_view event) const {
  return transfer_line(event, grant_, peer_, ::getpid());
}

void TransferLog::begin(const wire::Job& job, const Strings& sources) {
  path_ = !job.sends ? job.destination
                     : job.base.value_or(sources.empty() ? "" : std::string(sources.front()));
  const bool deletes =
      job.sends ? job.copy.remove_source_files : job.copy.deletion != wire::Deletion::none;
  LogLine text = line("begun");
  text.add("direction", direction_of(job.sends)).add("path", *path_);
  if (job.sends) text.add("sources", sources.size());
  text.add("deletes", yes_or_no(deletes)).add("dry_run", yes_or_no(job.copy.dry_run)).write();
}

void TransferLog::altered(fs::Alteration alteration, const std::string& path) {
  const auto index = static_cast<std::size_t>(alteration);
  ++alterations_.at(index);
  if (!grant_.rules.log_files) return;
  // Only "." is left out, as after a link ".." does not undo the name before it.
  std::filesystem::path plain;
  for (const std::filesystem::path& name : std::filesystem::path(path)) {
    if (name != "." && !name.empty()) plain /= name;
  }
  line("file")
      .add("action", kAlterations.at(index))
      .add("path", plain.empty() ? "." : plain.string())
      .write();
}

void TransferLog::end(const engine::Outcome& outcome) {
  const std::chrono::duration<double> took = Clock::now() - started_;
  LogLine text = line("transfer");
  text.add("direction", direction_of(outcome.sends));
  if (path_) text.add("path", *path_);
  text.add("files", outcome.files).add("bytes", outcome.bytes);
  for (std::size_t index = 0; index < kAlterations.size(); ++index) {
    text.add(kAlterations.at(index), alterations_.at(index).load());
  }
  if (outcome.sends == false) {
    text.add("skipped", outcome.tally.skipped).add("failed", outcome.tally.failed);
  }
  text.add("transport", outcome.transport ? name_of(*outcome.transport) : "none")
      .add("seconds", fmt::format("{:.3f}", took.count()))
      .add("result", !outcome.finished ? "failed"
                     : outcome.error   ? "partial"
                                       : "ok");
  if (outcome.error) text.add("error", outcome.error->message());
  text.write();
}

}  // namespace rdcp::daemon
