#include "transfer_log.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "rdcp/fs/metadata.hpp"
#include "rdcp/net/endpoint.hpp"

namespace rdcp::daemon {
namespace {

// In the order of fs::Alteration. Each is a file's action, and the name of a transfer's count.
constexpr std::array<std::string_view, 4> kAlterations{"stored", "directory", "attributes",
                                                       "deleted"};

std::string_view direction_of(std::optional<bool> sends) {
  return !sends ? "none" : *sends ? "out" : "in";
}

// It is empty if the path is longer than PATH_MAX.
std::filesystem::path real_path_of(int directory) {
  std::error_code too_long;
  return std::filesystem::read_symlink(fs::path_of_descriptor(directory), too_long);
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

void TransferLog::altered(fs::Alteration alteration, int directory, std::string_view name) {
  const auto index = static_cast<std::size_t>(alteration);
  ++alterations_.at(index);
  if (!grant_.rules.log_files) return;
  // The kernel gives the directory's own path, whatever links the client has reached it through.
  const std::filesystem::path inside =
      real_path_of(directory).lexically_relative(real_path_of(export_));
  const std::filesystem::path path = ((inside.empty() ? "..." : inside) / name).lexically_normal();
  line("file")
      .add("action", kAlterations.at(index))
      .add("path", (path.has_filename() ? path : path.parent_path()).string())
      .write();
}

void TransferLog::end(const engine::Outcome& outcome) {
  const std::chrono::duration<double> took = Clock::now() - started_;
  LogLine text = line("transfer");
  text.add("direction", direction_of(outcome.sends));
  if (path_) text.add("path", *path_);
  text.add("files", outcome.tally.copied).add("bytes", outcome.bytes);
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
