#include "engine/vocabulary_check.h"

#include "base/error.h"

namespace cairn {

void check_vocabulary(const Tokenizer& tokenizer, const Program& program) {
  if (tokenizer.size() != program.vocabulary_size) {
    fail(ErrorCode::kBadModel,
         "the model's vocabulary has {} entries but its weights have {}; download or convert it "
         "again",
         tokenizer.size(), program.vocabulary_size);
  }
}

}  // namespace cairn
