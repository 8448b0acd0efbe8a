#pragma once

// This process, and the memory that it keeps resident. The allocator's settings apply to glibc's.

namespace cairn {

int process_id();

// Sets an environment variable unless the user has. No other thread may be reading the environment.
void set_default_variable(const char* name, const char* value);

// Keeps what is mapped now from being swapped out, without reading in what is not resident. If it
// cannot, errno says why.
[[nodiscard]] bool lock_current_mappings();

// Makes the threads that start from now on share two heaps, instead of up to eight a core.
void share_heaps();
// Keeps a heap from holding up to 64 MiB once a large block has been freed.
void keep_heaps_small();
// Returns to the system what the allocator holds of freed memory.
void return_freed_memory();

}  // namespace cairn
