// The linker sends these calls here from every object file of this program. Each leaves its
// library, so that holds for unity builds too. Calls within shared libraries go their usual way.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <new>

#include "base/error.h"
#include "faults/fault.h"
#include "kv/step.h"

namespace cairn {
namespace {

bool fails_with(Call call, int error) {
  const bool strikes = Fault::strikes(call);
  if (strikes) {
    errno = error;
  }
  return strikes;
}

bool takes_mode(int flags) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
}

}  // namespace

using New = void*(std::size_t);
using Checkpoint = SequenceState(Step*, const SequenceState&, std::size_t);

New real_new asm("__real__Znwm");
New wrapped_new asm("__wrap__Znwm");
Checkpoint real_checkpoint asm("__real__ZN5cairn4Step10checkpointERKNS_13SequenceStateEm");
Checkpoint wrapped_checkpoint asm("__wrap__ZN5cairn4Step10checkpointERKNS_13SequenceStateEm");
decltype(mmap) real_mmap asm("__real_mmap");
decltype(mmap) wrapped_mmap asm("__wrap_mmap");
decltype(open) real_open asm("__real_open");
decltype(open) wrapped_open asm("__wrap_open");
decltype(openat) real_openat asm("__real_openat");
decltype(openat) wrapped_openat asm("__wrap_openat");
int real_flock(int file, int operation) asm("__real_flock");
int wrapped_flock(int file, int operation) asm("__wrap_flock");
decltype(write) real_write asm("__real_write");
decltype(write) wrapped_write asm("__wrap_write");
decltype(pwrite) real_pwrite asm("__real_pwrite");
decltype(pwrite) wrapped_pwrite asm("__wrap_pwrite");
decltype(fsync) wrapped_fsync asm("__wrap_fsync");
decltype(linkat) real_linkat asm("__real_linkat");
decltype(linkat) wrapped_linkat asm("__wrap_linkat");
decltype(renameat) real_renameat asm("__real_renameat");
decltype(renameat) wrapped_renameat asm("__wrap_renameat");
decltype(read) real_read asm("__real_read");
decltype(read) wrapped_read asm("__wrap_read");
decltype(pread) real_pread asm("__real_pread");
decltype(pread) wrapped_pread asm("__wrap_pread");

void* wrapped_new(std::size_t bytes) {
  if (Fault::strikes(Call::kHeap)) {
    throw std::bad_alloc();
  }
  return real_new(bytes);
}

SequenceState wrapped_checkpoint(Step* step, const SequenceState& state, std::size_t length) {
  if (Fault::strikes(Call::kCheckpoint)) {
    fail(ErrorCode::kOutOfMemory, "on cue");
  }
  return real_checkpoint(step, state, length);
}

void* wrapped_mmap(void* address, std::size_t bytes, int protection, int flags, int file,
                   off_t offset) noexcept {
  return fails_with(Call::kPage, ENOMEM)
             ? MAP_FAILED
             : real_mmap(address, bytes, protection, flags, file, offset);
}

int wrapped_open(const char* path, int flags, ...) {
  std::va_list more;
  va_start(more, flags);
  const mode_t mode = takes_mode(flags) ? va_arg(more, mode_t) : 0;
  va_end(more);
  return fails_with(Call::kOpen, EMFILE) ? -1 : real_open(path, flags, mode);
}

int wrapped_openat(int folder, const char* path, int flags, ...) {
  std::va_list more;
  va_start(more, flags);
  const mode_t mode = takes_mode(flags) ? va_arg(more, mode_t) : 0;
  va_end(more);
  return fails_with(Call::kOpen, EMFILE) ? -1 : real_openat(folder, path, flags, mode);
}

int wrapped_flock(int file, int operation) {
  return fails_with(Call::kLock, ENOLCK) ? -1 : real_flock(file, operation);
}

ssize_t wrapped_write(int file, const void* bytes, std::size_t count) {
  return fails_with(Call::kWrite, ENOSPC) ? -1 : real_write(file, bytes, count);
}

ssize_t wrapped_pwrite(int file, const void* bytes, std::size_t count, off_t offset) {
  return fails_with(Call::kWrite, ENOSPC) ? -1 : real_pwrite(file, bytes, count, offset);
}

// No test cuts the power, so none need wait for the disk.
int wrapped_fsync(int /*file*/) {
  return fails_with(Call::kFsync, EIO) ? -1 : 0;
}

int wrapped_linkat(int from_folder, const char* from, int to_folder, const char* to,
                   int flags) noexcept {
  return fails_with(Call::kRename, ENOSPC) ? -1
                                           : real_linkat(from_folder, from, to_folder, to, flags);
}

int wrapped_renameat(int from_folder, const char* from, int to_folder, const char* to) noexcept {
  return fails_with(Call::kRename, EIO) ? -1 : real_renameat(from_folder, from, to_folder, to);
}

ssize_t wrapped_read(int file, void* bytes, std::size_t count) {
  if (Fault::strikes(Call::kShortRead)) {
    return 0;
  }
  return fails_with(Call::kRead, EIO) ? -1 : real_read(file, bytes, count);
}

ssize_t wrapped_pread(int file, void* bytes, std::size_t count, off_t offset) {
  return fails_with(Call::kReadAt, EIO) ? -1 : real_pread(file, bytes, count, offset);
}

}  // namespace cairn
