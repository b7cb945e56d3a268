#include "rdcp/fs/pins.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "rdcp/fs/durability.hpp"

namespace rdcp::fs {

// Pins remain here only if the transfer has failed, and that failure has been reported.
Pins::~Pins() {
  for (const auto& [number, page] : pages_)
    release(
        page, [](const auto&, auto) {}, [](const Error&) {});
}

// Returns nothing if the file system refuses the hard link, after checking that the copy exists.
std::optional<Pins::Pin> Pins::pin_one(int directory, const std::string& name) const {
  Pin pin{name, hidden_.new_marker()};
  if (::linkat(directory, name.c_str(), directory, pin.hidden_name.c_str(), 0) == 0) return pin;
  if (!refuses_hard_link(errno)) throw system_error(Status::partial, "");
  status_of(directory, name.c_str());
  return std::nullopt;
}

transfer::Secured Pins::pin(const transfer::Removal& page, const Progress& progress,
                            const Report& report) {
  const DirectoryFd directory = directories_.open(page.directory);
  std::unique_lock lock(mutex_);
  std::vector<Pin>& pins = pages_.try_emplace(page.number, Page{page.directory}).first->second.pins;
  lock.unlock();

  transfer::Secured secured{page.number};
  if (page.may_be_own_copy) {
    secured.marker = hidden_.new_marker();
    pins.push_back({"", secured.marker});
    if (!create_marker(directory->get(), secured.marker, 0)) {
      throw system_error(Status::partial, "keeping the sources, as nothing can be written in");
    }
  }
  for (const auto& [number, name] : page.copies) {
    progress(page.directory, name);
    try {
      if (std::optional<Pin> pin = pin_one(directory->get(), name)) pins.push_back(std::move(*pin));
      secured.entries.push_back(number);
    } catch (Error& error) {
      error.operation = "keeping the source, as there is no hold on its copy";
      report(std::move(error).on(full_path(*page.directory, name)));
    }
  }
  return secured;
}

void Pins::unpin(wire::Number page, const Progress& progress, const Report& report) {
  std::unique_lock lock(mutex_);
  const auto found = pages_.find(page);
  if (found == pages_.end()) return;
  lock.unlock();
  release(found->second, progress, report);
  lock.lock();
  pages_.erase(found);
}

// A copy is checked by trying to link it back, as only the server, never a cache, can refuse that.
void Pins::release(const Page& page, const Progress& progress, const Report& report) {
  for (const Pin& pin : page.pins) {
    progress(page.directory, pin.name);
    try {
      const DirectoryFd directory = directories_.open(page.directory);
      const int fd = directory->get();
      const bool lost =
          !pin.name.empty() && ::linkat(fd, pin.hidden_name.c_str(), fd, pin.name.c_str(), 0) == 0;
      if (!lost && !pin.name.empty() && errno != EEXIST && errno != EMLINK) {
        throw system_error(Status::partial, "cannot check on the copy");
      }
      if (lost) sync_directory(fd);
      remove_hidden(fd, pin.hidden_name.c_str());
      if (!lost) continue;
      throw Error(Status::partial, "putting back")
          .because("something removed it while its source was being removed")
          .hint("see that no other move runs the opposite way");
    } catch (const Error& error) {
      report(Error(error).on(full_path(*page.directory, pin.name)));
    }
  }
}

}  // namespace rdcp::fs
