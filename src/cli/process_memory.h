#pragma once

#include <cstddef>

#include "weights/metadata.h"
#include "weights/model_file.h"

namespace cairn {

// The resident memory that libraries and the allocator hold. Cairn does not size it, so these are
// estimates, rounded up from measurements on x86-64 Linux.

// The file's tokens and merges, and libllama's tables of them.
std::size_t vocabulary_bytes(const Metadata& metadata);
// A running request, with the most that its sampler can hold.
std::size_t request_bytes(std::size_t vocabulary_size);
// Code, stacks and the heap's slack, with a few dozen connections open.
std::size_t process_bytes(std::size_t threads);

// Keeps what is mapped now, such as the weights, from being swapped out. Warns if it cannot.
void lock_mapped_memory();

// Returns to the system what reading the file and its vocabulary left behind, and keeps the
// allocator from holding freed memory for each connection's thread.
void shed_idle_memory(const ModelFile& file);

}  // namespace cairn
