#include "models/drafters/attached_drafter.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "base/error.h"
#include "models/drafters/attachment.h"

namespace cairn {
namespace {

constexpr std::string_view kAssistant = "gemma4-assistant";
constexpr std::string_view kOlderDflash = "dflash-draft";
constexpr std::array<std::string_view, 3> kWithMtpHeads = {"qwen35", "qwen35moe", "qwen4exp"};
constexpr const char* kTokens = "tokenizer.ggml.tokens";

const std::string& architecture_of(const ModelFile& file) {
  return file.metadata().text("general.architecture");
}

void check_kind(const ModelFile& file, DrafterKind kind) {
  const std::string path = file.path().string();
  if (architecture_of(file) == kOlderDflash) {
    fail(ErrorCode::kUnsupported,
         "{} has the older {} schema; convert the drafter's safetensors again with cairn pull",
         path, kOlderDflash);
  }
  const std::optional<DrafterKind> found = sidecar_kind(file);
  if (found == kind || (kind == DrafterKind::kMtp && has_mtp_head(file))) {
    return;
  }
  if (found) {
    fail(ErrorCode::kInvalidArgument, "{0} is no {1} drafter but a {2} one; use --spec-type {2}",
         path, drafter_name(kind), drafter_name(*found));
  }
  fail(ErrorCode::kInvalidArgument,
       "{} is a {} model and holds no {} drafter; name a file that does with --spec-draft-model",
       path, architecture_of(file), drafter_name(kind));
}

// Converters pad a vocabulary to the embedding's rows, each with names of its own.
bool is_padding(const Metadata& metadata, std::size_t token) {
  constexpr const char* kTypes = "tokenizer.ggml.token_type";
  constexpr std::int64_t kUnused = 5;
  return metadata.contains(kTypes) && token < metadata.integers(kTypes).size() &&
         metadata.integers(kTypes)[token] == kUnused;
}

// A drafter uses its target's tokenizer, so its file need not have one.
void check_vocabulary(const Attachment& attachment, const Metadata& target) {
  const Metadata& drafter = attachment.file().metadata();
  if (&drafter == &target || !drafter.contains(kTokens) || !target.contains(kTokens)) {
    return;
  }
  const std::vector<std::string>& own = drafter.texts(kTokens);
  const std::vector<std::string>& theirs = target.texts(kTokens);
  for (std::size_t token = 0; token < std::max(own.size(), theirs.size()); ++token) {
    const bool in_both = token < std::min(own.size(), theirs.size());
    if ((in_both && own[token] == theirs[token]) || is_padding(drafter, token) ||
        is_padding(target, token)) {
      continue;
    }
    attachment.refuse(
        in_both ? fmt::format("token {} is {:?} in its vocabulary, and {:?} in the model's", token,
                              own[token], theirs[token])
                : fmt::format("its vocabulary has {} tokens, and the model's has {}", own.size(),
                              theirs.size()));
  }
}

void record_mtp(Attachment& attachment) {
  const std::string& own = attachment.reader().architecture();
  const std::string_view wanted = own == kAssistant ? "gemma4" : std::string_view(own);
  if (wanted != attachment.target().architecture) {
    attachment.refuse(fmt::format("it is for the {} architecture, and the model's is {}", wanted,
                                  attachment.target().architecture));
  }
  if (own == kAssistant) {
    record_gemma4_assistant(attachment);
  } else if (own == "qwen4exp") {
    record_qwen4exp_mtp(attachment);
  } else {
    record_qwen35_mtp(attachment);
  }
}

}  // namespace

std::string_view drafter_name(DrafterKind kind) {
  constexpr std::array kNames = {"draft-mtp", "draft-eagle3", "draft-dflash", "draft-dspark"};
  return kNames.at(static_cast<std::size_t>(kind));
}

bool has_mtp_head(const ModelFile& file) {
  if (std::ranges::count(kWithMtpHeads, architecture_of(file)) == 0) {
    return false;
  }
  const ModelReader reader(file);
  const std::size_t blocks = reader.size("block_count");
  const std::size_t drafting = reader.count("nextn_predict_layers");
  return drafting > 0 && drafting < blocks &&
         reader.has(in_layer(blocks - drafting, "nextn.eh_proj.weight"));
}

std::optional<DrafterKind> sidecar_kind(const ModelFile& file) {
  const std::string& architecture = architecture_of(file);
  if (architecture == "eagle3") {
    return DrafterKind::kEagle3;
  }
  if (architecture == "dflash" || architecture == kOlderDflash) {
    return file.find_tensor("markov_w1.weight") != nullptr ? DrafterKind::kDspark
                                                           : DrafterKind::kDflash;
  }
  if (architecture == kAssistant || (has_mtp_head(file) && !has_layer(ModelReader(file), 0))) {
    return DrafterKind::kMtp;
  }
  return std::nullopt;
}

AttachedDrafter attach_drafter(Program& target, const ModelFile& file, const RopeOverrides& rope,
                               DrafterKind kind, const ModelFile* sidecar) {
  const ModelFile& drafter = sidecar != nullptr ? *sidecar : file;
  check_kind(drafter, kind);
  // An MTP head turns its queries as the target does. The others have a RoPE of their own.
  Attachment attachment(target, drafter, kind, kind == DrafterKind::kMtp ? rope : RopeOverrides());
  check_vocabulary(attachment, file.metadata());
  if (kind == DrafterKind::kMtp) {
    record_mtp(attachment);
  } else if (kind == DrafterKind::kEagle3) {
    record_eagle3(attachment);
  } else {
    record_dflash(attachment);
  }
  target = attachment.finish();
  return attachment.attached();
}

}  // namespace cairn
