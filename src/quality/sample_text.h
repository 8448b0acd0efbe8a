#pragma once

#include <cstddef>
#include <functional>

#include "program/backend.h"
#include "quality/corpus.h"

namespace cairn {

// Has the model write a corpus with the F16 cache, `together` chunks at a time: a story, a program
// and a dialogue, then the same with other seeds. Fixed lines set facts early in each chunk and
// return to them in its scored half. The same model always writes the same tokens.
Corpus write_sample_text(Backend& backend, const Tokenizer& tokenizer, std::size_t context,
                         std::size_t chunks, std::size_t together,
                         const std::function<void(double fraction_done)>& after_step);

}  // namespace cairn
