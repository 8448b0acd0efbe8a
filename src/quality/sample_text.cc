#include "quality/sample_text.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/sampler.h"

namespace cairn {
namespace {

// Lines that are spread evenly over a chunk; the model fills the gaps.
using Script = std::array<std::string_view, 8>;

constexpr auto kScripts = std::to_array<Script>({
    {"The Weather Station\n\nChapter One\n\nThe supply boat came to the island twice a year, and "
     "this spring it was late. From the top of the tower",
     "\n\nThe keeper, Oriel Vantry, had hidden the brass key under the ninth stair. Her brother "
     "Tobren knew nothing of it, and",
     "\n\nThe logbook said that the schooner Halcyon Grey had sunk on 17 March with 42 barrels of "
     "lamp oil. That night",
     "\n\nA stranger named Isk Malloway rowed in from Perrin Sound with a green tin box and a lame "
     "dog called Furlong. He",
     "\n\nChapter Two\n\nWeeks later they needed the brass key again. It still lay under the",
     "\n\nThe inspector opened the logbook and read out the entry about the wreck. The schooner",
     "\n\nAsked about the stranger, his dog and where he had come from, the keeper said that",
     "\n\nIn her report she set down every name, date and number from the beginning:"},
    {"\"\"\"Stock control for a small warehouse.\"\"\"\n\nimport json\nfrom dataclasses import "
     "dataclass\n\n\n@dataclass\nclass",
     "\n\nMAX_PALLET_KG = 740\nREORDER_DAYS = 19\n\n\ndef reserve_shelf_space(aisle_code, "
     "crate_count, chilled=False):\n",
     "\n\nclass LedgerEntry:\n    def __init__(self, batch_tag, delta_units, signed_by):\n",
     "\n\nCARRIER_RATES = {\"north\": 4.15, \"harbour\": 6.8, \"airport\": 11.25}\n\n\n"
     "def quote_delivery(zone_name, gross_kg):\n",
     "\n\ndef test_reserving_space():\n    result = reserve_",
     "\n\ndef replay_ledger(rows):\n    entries = [Ledger",
     "\n\ndef test_constants_and_rates():\n    assert MAX_",
     "\n\ndef main():\n    # Call each function above in turn.\n"},
    {"A call to a travel desk.\n\nCustomer: Hello, I am planning a long trip by train and I have a "
     "few questions.\nAgent:",
     "\nCustomer: The booking is QX-58214, in the name of Danuta Ferreiro. We are five adults and "
     "one child.\nAgent:",
     "\nCustomer: We leave Trieste on 9 October at 06:52 and want three nights in Ljubljana. What "
     "should we see?\nAgent:",
     "\nCustomer: My father cannot eat walnuts, and our budget is 2,350 euros. Any advice?\nAgent:",
     "\nCustomer: Could you read back my booking number and name?\nAgent:",
     "\nCustomer: Remind me when and where we leave, and how long we stay.\nAgent:",
     "\nCustomer: What did I say about food and money?\nAgent:",
     "\nCustomer: Please sum up everything that we have agreed.\nAgent:"},
});

SamplingOptions sampling(std::size_t chunk) {
  SamplingOptions options;
  options.seed = static_cast<std::uint32_t>(chunk + 1);
  // Cooler text falls into loops, which any cache predicts.
  options.temperature = 1;
  options.ignore_eos = true;
  return options;
}

// One chunk as it is written. It grows by a token a step, whether sampled or scripted.
class Draft {
 public:
  Draft(const Tokenizer& tokenizer, std::size_t chunk, std::size_t context)
      : tokenizer_(&tokenizer),
        script_(&kScripts[chunk % kScripts.size()]),
        context_(context),
        sampler_(tokenizer, sampling(chunk), {}, context),
        tokens_(tokenizer.encode_prompt(line(0))) {}

  void add_to(Step& step, std::size_t position) {
    step.add(state_, std::span(tokens_).subspan(position, 1), Logits::kLast);
  }

  void fill(std::size_t position, std::span<const float> logits) {
    if (position < tokens_.size()) {
      return;
    }
    if (next_line_ < script_->size() && position >= next_line_ * context_ / script_->size()) {
      const std::vector<Token> scripted = tokenizer_->encode(line(next_line_++));
      tokens_.insert(tokens_.end(), scripted.begin(), scripted.end());
    } else {
      tokens_.push_back(sampler_.sample(logits));
    }
  }

  std::span<const Token> finished() const { return std::span(tokens_).first(context_); }

 private:
  MarkedText line(std::size_t index) const {
    return MarkedText::from_request(std::string((*script_)[index]));
  }

  const Tokenizer* tokenizer_;
  const Script* script_;
  std::size_t context_;
  Sampler sampler_;
  std::vector<Token> tokens_;
  std::size_t next_line_ = 1;
  SequenceState state_;
};

}  // namespace

Corpus write_sample_text(Backend& backend, const Tokenizer& tokenizer, std::size_t context,
                         std::size_t chunks, std::size_t together,
                         const std::function<void(double fraction_done)>& after_step) {
  PagePool pool(CacheLayout(backend.program().state));
  Corpus corpus{context, {}};
  for (std::size_t first = 0; first < chunks; first += together) {
    std::vector<Draft> drafts;
    for (std::size_t chunk = first; chunk < std::min(first + together, chunks); ++chunk) {
      drafts.emplace_back(tokenizer, chunk, context);
    }
    for (std::size_t position = 1; position < context; ++position) {
      Step step(pool);
      for (Draft& draft : drafts) {
        draft.add_to(step, position - 1);
      }
      const StepLogits logits = backend.run(std::move(step));
      for (std::size_t index = 0; index < drafts.size(); ++index) {
        drafts[index].fill(position, logits[index]);
      }
      after_step(static_cast<double>(first * context + drafts.size() * (position + 1)) /
                 static_cast<double>(chunks * context));
    }
    for (const Draft& draft : drafts) {
      corpus.tokens.insert(corpus.tokens.end(), draft.finished().begin(), draft.finished().end());
    }
  }
  return corpus;
}

}  // namespace cairn
