#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "models/drafters/attached_drafter.h"
#include "models/mixers.h"
#include "models/recorder.h"

namespace cairn {

// Joins one drafter to a copy of its target's program, in two parts:
//
// - follow() records ops that run in each of the target's steps, for every row, just after the
//   states that they tap. They keep the drafter's cache and write none of the target's values.
// - draft() records the side that drafts.
class Attachment {
 public:
  Attachment(Program target, const ModelFile& drafter, DrafterKind kind, const RopeOverrides& rope);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;

  const Program& target() const { return target_; }
  const ModelFile& file() const { return *file_; }
  ModelReader& reader() { return reader_; }
  Recorder& follow() { return follow_; }
  Recorder& draft() { return draft_; }
  AttachedDrafter& attached() { return attached_; }

  // Throws kInvalidArgument, for a drafter that may be sound but is not for this target.
  [[noreturn]] void refuse(std::string_view problem) const;
  void expect_target_width(std::size_t width) const;
  // A table with a row for each of the target's tokens.
  const Tensor& read_token_table(const std::string& name, std::size_t columns);
  const op::Embed& target_embedding() const;
  // The drafter's own table of that name, or else the target's.
  const Tensor& embedding(const std::string& name);

  // A drafter calls one of these three, once. The first joins the residual streams that enter
  // `layers`, where the number of layers stands for what leaves the last.
  Value tap_layers(const std::vector<std::int64_t>& layers);
  // What the target's head reads.
  Value tap_final_state();
  // Program::streams after the last layer.
  Value tap_final_streams();

  // Follows with each row's `state` of the token before. The side gets it from add_recall().
  Value add_delay(Value state);
  Value add_recall();

  // Follows by storing the keys and values of `input` in a new KV layer, and returns the op with
  // which the side attends to that layer. With `block_tokens` the layer is sparse.
  op::Attention add_cached_layer(std::size_t layer, const AttentionStyle& style, Value input,
                                 std::size_t window = 0, std::size_t block_tokens = 0);
  // The side's logits, from the drafter's own head of that name, or else from the target's.
  void add_head(const std::string& name, Value input);
  // Adds a further side, which has the same vocabulary and state. Returns its index.
  std::size_t add_side(Program side);

  // Returns the target with the drafter in it. Only attached() may be called afterwards.
  Program finish();

 private:
  struct Tap {
    std::size_t before_op = 0;
    op::Copy copy;
  };

  std::size_t head_op() const;
  void read_vocabulary();
  void shift_layer_starts(std::size_t first_op, std::size_t count);
  void keep_rows_for_taps();

  Program target_;
  Program side_;
  const ModelFile* file_;
  ModelReader reader_;
  Recorder follow_;
  Recorder draft_;
  AttachedDrafter attached_;
  std::size_t target_ops_;  // Until finish(), the ops that follow stand after these.
  std::size_t follow_at_ = 0;
  std::vector<Tap> taps_;
};

// Each records one family. See docs/drafters.md.
void record_qwen35_mtp(Attachment& attachment);
void record_qwen4exp_mtp(Attachment& attachment);
void record_gemma4_assistant(Attachment& attachment);
void record_eagle3(Attachment& attachment);
void record_dflash(Attachment& attachment);

// Checks that a file's MTP head follows its target, and returns the head's layer.
std::size_t read_mtp_layer(Attachment& attachment);
// Returns `left` and `right` side by side.
Value add_joined(Recorder& recorder, Value left, Value right);

}  // namespace cairn
