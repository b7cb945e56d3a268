// rdcp_slow_fs DIRECTORY MOUNT_POINT: shows a directory with a millisecond added to every
// operation, as a stand-in for NFS or Lustre. Like their clients, the kernel keeps attributes for a
// second.
#define FUSE_USE_VERSION 312
#include <dirent.h>
#include <fcntl.h>
#include <fuse.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>

namespace {

using File = fuse_file_info;

// Waits, and gives the path within the working directory.
const char* slowly(const char* path) {
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return path[1] == '\0' ? "." : path + 1;
}

int answer(ssize_t result) { return result < 0 ? -errno : static_cast<int>(result); }
int fd_of(const File* file) { return static_cast<int>(file->fh); }

int open_file(const char* path, mode_t mode, File* file) {
  const int fd = answer(::open(slowly(path), file->flags, mode));
  file->fh = static_cast<std::uint64_t>(fd);
  return fd < 0 ? fd : 0;
}

int list(const char* path, void* buffer, fuse_fill_dir_t fill, off_t /*offset*/, File* /*file*/,
         fuse_readdir_flags /*flags*/) {
  DIR* directory = ::opendir(slowly(path));
  if (directory == nullptr) return -errno;
  while (const dirent* entry = ::readdir(directory)) fill(buffer, entry->d_name, nullptr, 0, {});
  return answer(::closedir(directory));
}

fuse_operations operations() {
  using Path = const char*;
  fuse_operations all{};
  all.init = [](fuse_conn_info* connection, fuse_config* settings) -> void* {
    connection->want |= connection->capable & FUSE_CAP_PARALLEL_DIROPS;
    settings->use_ino = 1;
    return nullptr;
  };
  all.getattr = [](Path path, struct stat* to, File*) { return answer(::lstat(slowly(path), to)); };
  all.mkdir = [](Path path, mode_t mode) { return answer(::mkdir(slowly(path), mode)); };
  all.unlink = [](Path path) { return answer(::unlink(slowly(path))); };
  all.rename = [](Path from, Path to, unsigned flags) {
    return answer(::renameat2(AT_FDCWD, slowly(from), AT_FDCWD, to + 1, flags));
  };
  all.chmod = [](Path path, mode_t mode, File*) { return answer(::chmod(slowly(path), mode)); };
  all.chown = [](Path path, uid_t user, gid_t group, File*) {
    return answer(::lchown(slowly(path), user, group));
  };
  all.utimens = [](Path path, const timespec* times, File*) {
    return answer(::utimensat(AT_FDCWD, slowly(path), times, AT_SYMLINK_NOFOLLOW));
  };
  all.truncate = [](Path path, off_t size, File*) {
    return answer(::truncate(slowly(path), size));
  };
  all.create = open_file;
  all.open = [](Path path, File* file) { return open_file(path, 0, file); };
  all.read = [](Path path, char* to, size_t size, off_t offset, File* file) {
    return slowly(path), answer(::pread(fd_of(file), to, size, offset));
  };
  all.write = [](Path path, const char* from, size_t size, off_t offset, File* file) {
    return slowly(path), answer(::pwrite(fd_of(file), from, size, offset));
  };
  all.fsync = [](Path path, int, File* file) { return slowly(path), answer(::fsync(fd_of(file))); };
  all.release = [](Path, File* file) { return answer(::close(fd_of(file))); };
  all.readdir = list;
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 || ::chdir(argv[1]) != 0) return 1;
  std::array<const char*, 2> words{argv[0], "-oauto_unmount"};
  fuse_args arguments{words.size(), const_cast<char**>(words.data()), 0};
  const fuse_operations all = operations();
  fuse* system = fuse_new(&arguments, &all, sizeof all, nullptr);
  if (system == nullptr || fuse_mount(system, argv[2]) != 0) return 1;
  fuse_set_signal_handlers(fuse_get_session(system));
  fuse_loop_config* threads = fuse_loop_cfg_create();
  fuse_loop_cfg_set_max_threads(threads, 256);
  fuse_loop_mt(system, threads);
  fuse_unmount(system);
}
