#include "hazard.hpp"

namespace rdcp::cli {
namespace {

bool may_have_several_sources(const Command& command) {
  const std::vector<std::string>& paths = command.operands.paths;
  return paths.size() != 1 || command.files_from ||
         (command.source.remote() && paths.front().find_first_of("*?[") != std::string::npos);
}

}  // namespace

std::optional<Hazard> hazard_of_repeating(const Command& command, const Ending& ending) {
  const wire::CopyOptions& copy = command.copy;
  const bool moves = copy.removes_sources();
  const bool keeps_what_is_there = copy.update || copy.ignore_existing;
  if (command.from_stdin || command.to_stdout) {
    return {{"a stream cannot be had again",
             "a stream cannot be resumed, so start the whole pipeline again"}};
  }
  if (command.display.speed_test) return {{"it is only a test", "run the test again"}};
  if (copy.dry_run) return {{"a dry run would repeat its list", kRunAgain}};
  if (moves && copy.deletion != wire::Deletion::none) {
    return {{"--delete would remove the copies of the sources that have gone",
             "finish it WITHOUT --delete, which would remove what has been moved"}};
  }
  if (copy.inplace && (keeps_what_is_there || copy.size_only || copy.modify_window >= 0)) {
    return {
        {"a file that --inplace has half written would be skipped",
         "a file may be half written, so finish it with -c, and without -u or --ignore-existing"}};
  }
  if (moves && may_have_several_sources(command)) {
    return {{"the sources that have gone cannot be told from missing ones",
             "move the sources that are left"}};
  }
  if (moves && keeps_what_is_there) {
    return {{"the sources that are copied already would be left",
             "the same command will move the rest, and take no account of what is copied already"}};
  }
  if (ending.one_empty_directory) {
    return {{"the destination may now mean something else", "see whether the directory is there"}};
  }
  return std::nullopt;
}

void correct_advice(Error& error, const Hazard& hazard) {
  const std::string_view usual = kRunAgain;
  if (!error.remedy.ends_with(usual)) return;
  error.remedy.replace(error.remedy.size() - usual.size(), usual.size(), hazard.advice);
}

}  // namespace rdcp::cli
