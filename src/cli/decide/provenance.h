#pragma once

#include <string>

#include "cli/decide/options.h"
#include "cli/decide/result_file.h"
#include "cli/load_backend.h"
#include "weights/model_file.h"

namespace cairn {

// Of the bytes of every part, in order. Throws kIo.
std::string model_sha256(const ModelFile& file);

// The `model` field of results: what ran, rather than what was asked for.
Json describe_model(const DecideOptions& options, const ModelFile& file, const std::string& digest,
                    const LoadedBackend& loaded, std::size_t most_tokens);

// It leaves out what cannot change a result, such as the mode, the threads and the files' names.
RunIdentity identify_run(const DecideOptions& options, const DecideInput& input,
                         const std::string& model_digest, const CacheSettings& cache);

}  // namespace cairn
