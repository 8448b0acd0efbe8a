#include "prefix/disk/state_key.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <ctime>
#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/file_status.h"
#include "prefix/disk/sections.h"
#include "program/numerics.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMemoryFolder = "model-digests-v1";
// A file may change again within one tick of its file system's clock and keep its times.
constexpr std::time_t kSettlingSeconds = 2;

// It copies, so that the file does not become resident.
std::string digest_of(const MappedFile& file, std::span<const std::byte> part) {
  Digest digest(Digest::Algorithm::kSha256);
  std::vector<std::byte> piece;
  for (; !part.empty(); part = part.subspan(piece.size())) {
    piece.resize(std::min(kMiB, part.size()));
    file.copy(part.first(piece.size()), piece.data());
    digest.add(bytes_of<std::byte>(piece));
  }
  return digest.finish_as_bytes();
}

// What changes whenever the file does. Nothing if that cannot be relied on yet.
std::optional<std::string> signature_of(const MappedFile& file) {
  const std::optional<FileVersion> version = file_version(file.path());
  if (!version || std::time(nullptr) - version->changed.tv_sec <= kSettlingSeconds) {
    return std::nullopt;
  }
  FieldDigest signature;
  signature.add(version->inode).add(file.bytes().size());
  for (const std::timespec& time : {version->modified, version->changed}) {
    signature.add(bytes_of(std::span(&time, 1)));
  }
  // The path may have come to name another file since this one was mapped.
  signature.add(digest_of(file, file.bytes().last(std::min(kMiB, file.bytes().size()))));
  return signature.finish();
}

std::optional<std::string> recall(const fs::path& memory, const std::string& name,
                                  const std::string& signature) {
  try {
    SectionReader reader(Folder::created(memory).private_child(kMemoryFolder), name);
    const bool unchanged = reader.read(kChecksumBytes) == signature;
    const std::string digest = reader.read(kChecksumBytes);
    reader.end_section();
    return unchanged ? std::optional(digest) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void remember(const fs::path& memory, const std::string& name, const std::string& signature,
              const std::string& digest) {
  try {
    const Folder folder = Folder::created(memory).private_child(kMemoryFolder);
    AtomicFile file = folder.replace(name);
    SectionWriter writer(file);
    writer.write(signature + digest);
    writer.end_section();
    file.commit_unflushed();
  } catch (const Error& error) {
    spdlog::warn("the model will be checksummed again at the next start: {}", error.what());
  }
}

std::string file_digest(const MappedFile& file, const fs::path& memory) {
  const std::string name = fingerprint(fs::absolute(file.path()).string());
  const auto signature = memory.empty() ? std::nullopt : signature_of(file);
  if (const auto known = signature ? recall(memory, name, *signature) : std::nullopt) {
    return *known;
  }
  spdlog::info("checksumming {}, to tell its saved states from other models'",
               file.path().string());
  std::string digest = digest_of(file, file.bytes());
  if (signature) {
    remember(memory, name, *signature, digest);
  }
  return digest;
}

// What the settings come to, so that two ways to ask for one layout share their states.
void add_layout(FieldDigest& key, const CacheLayout& layout) {
  for (const PageGroup& group : layout.groups()) {
    for (const std::size_t layer : group.layers) {
      const LayerTypes types = layout.record_types(layer);
      key.add(describe(types.keys).name).add(describe(types.values).name);
    }
    key.add(group.tail()).add(group.has_sink);
    key.add(group.exact_bytes > 0 ? describe(group.tail_type).name : "");
    key.add(group.seals_pages ? static_cast<std::size_t>(layout.settings().encoder) : 0);
    key.add(group.record_bytes);
    if (group.window > 0 || group.drafts) {
      key.add(group.window).add(group.drafts).add(bytes_of<std::size_t>(group.layers));
    }
  }
  key.add(layout.recurrent_bytes());
}

}  // namespace

std::string model_digest(const ModelFile& file, const fs::path& memory) {
  FieldDigest digest;
  for (const auto& part : file.parts()) {
    digest.add(file_digest(*part, memory));
  }
  return digest.finish();
}

std::string weights_digest(const ModelFile& file, const Program& program, const fs::path& memory) {
  std::string digest = model_digest(file, memory);
  std::set<const MappedFile*> counted;
  for (const Tensor& tensor : file.tensors()) {
    counted.insert(tensor.file);
  }
  for (const Op& any : program.ops) {
    const auto* linear = std::get_if<op::Linear>(&any);
    if (linear == nullptr) {
      continue;
    }
    for (const op::Linear::Projection& projection : linear->projections) {
      const MappedFile* part = projection.weight->file;
      if (part != nullptr && counted.insert(part).second) {
        digest = FieldDigest().add(digest).add(file_digest(*part, memory)).finish();
      }
    }
  }
  return digest;
}

std::string vocabulary_digest(const Metadata& metadata) {
  FieldDigest digest;
  for (const std::string& text : metadata.texts("tokenizer.ggml.tokens")) {
    digest.add(text);
  }
  return digest.finish();
}

std::string math_library_digest() {
  std::vector<float> samples;
  for (int step = 1; step <= 1000; ++step) {
    // Read at run time, or the compiler might supply its own answers.
    const volatile float opaque = static_cast<float>(step) / 97;
    const float x = opaque;
    samples.insert(samples.end(),
                   {std::exp(-x), std::log(x), std::log1p(x), static_cast<float>(std::sin(1e3 * x)),
                    static_cast<float>(std::cos(1e3 * x))});
  }
  return FieldDigest().add(bytes_of<float>(samples)).finish();
}

std::string state_key(std::string_view model_digest, const Program& program,
                      const CacheLayout& layout, std::string_view device) {
  FieldDigest key;
  key.add(kNumericsVersion).add(device).add(math_library_digest()).add(model_digest);
  for (const Rope& rope : program.ropes) {
    key.add(bytes_of<double>(rope.frequencies)).add(std::bit_cast<std::uint64_t>(rope.magnitude));
  }
  add_layout(key, layout);
  return key.finish();
}

}  // namespace cairn
