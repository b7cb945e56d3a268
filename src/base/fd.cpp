#include "rdcp/base/fd.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "rdcp/base/error.hpp"

namespace rdcp {

Fd::~Fd() {
  const int earlier = errno;  // often that of a failure which is about to be reported
  (void)close();
  errno = earlier;
}

int Fd::close() {
  if (fd_ < 0) return 0;
  return ::close(release()) == 0 ? 0 : errno;
}

void make_nonblocking(int fd) {
  const int flags = ::fcntl(fd, F_GETFL);
  if (flags < 0 || ::fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0) {
    throw system_error(Status::network, "cannot set up a descriptor");
  }
}

std::pair<Fd, Fd> socket_pair() {
  std::array<int, 2> fds{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds.data()) < 0) {
    throw system_error(Status::network, "cannot create a socket pair");
  }
  return {Fd(fds[0]), Fd(fds[1])};
}

Doorbell::Doorbell() : fd_(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!fd_) throw system_error(Status::storage, "cannot create an event descriptor");
}

void Doorbell::ring() const { (void)::eventfd_write(fd_.get(), 1); }

void Doorbell::reset() const {
  eventfd_t rings = 0;
  (void)::eventfd_read(fd_.get(), &rings);
}

void PollSet::wait(std::optional<Duration> at_most) {
  if (at_most) wake_within(*at_most);
  at_most = std::exchange(soonest_, std::nullopt);
  int milliseconds = -1;
  if (at_most) {
    const auto rounded = std::chrono::ceil<std::chrono::milliseconds>(*at_most).count();
    milliseconds = static_cast<int>(std::max<std::int64_t>(rounded, 0));
  }
  polled_.swap(fds_);
  fds_.clear();
  if (::poll(polled_.data(), polled_.size(), milliseconds) < 0 && errno != EINTR) {
    throw system_error(Status::network, "cannot wait for events");
  }
}

bool PollSet::was_ready(int fd) const {
  return std::ranges::any_of(
      polled_, [&](const pollfd& item) { return item.fd == fd && item.revents != 0; });
}

bool is_readable(int fd) {
  pollfd item{fd, POLLIN, 0};
  return ::poll(&item, 1, 0) > 0;
}

}  // namespace rdcp
