// An engine's life with every part at work: requests that fork and are drafted for, states that
// spill to disk and come back after a restart, and a slot that is saved and restored.

#include <fmt/format.h>

#include "cpu/cpu_backend.h"
#include "draft/drafter.h"
#include "draft/model_drafter.h"
#include "faults/answers.h"
#include "faults/narrow_model.h"
#include "prefix/disk/disk_tier.h"
#include "prefix/disk/slot_file.h"
#include "prefix/made_up_states.h"

namespace cairn {
namespace {

constexpr std::size_t kSampledPlaces = 6;
constexpr std::size_t kLifeContext = 320;
constexpr std::size_t kSavedSlot = 0;
constexpr std::size_t kRestoredSlot = 3;

struct Build {
  std::string name;
  std::string architecture;
  CacheType type;
  bool has_head = false;
};

// Drafts from the cold answers, with every third token wrong.
class InformedDrafter final : public Drafter {
 public:
  explicit InformedDrafter(std::span<const Question> questions) : questions_(questions) {}

  std::string_view name() const override { return "informed"; }
  std::size_t most_tokens() const override { return 3; }
  bool is_free() const override { return true; }
  void propose(std::span<Proposal> proposals) override {
    for (Proposal& proposal : proposals) {
      const DraftSubject& subject = proposal.subject;
      const auto known = std::ranges::find(questions_, subject.prompt_tokens, prompt_length);
      const std::vector<Token>& answer = known->cold.tokens;
      for (std::size_t next = subject.tokens.size() - subject.prompt_tokens; next < answer.size();
           ++next) {
        proposal.tokens.push_back(answer[next] ^ (next % 3 == 0 ? 1 : 0));
      }
    }
  }

 private:
  static std::size_t prompt_length(const Question& question) {
    return question.request.prompt.size();
  }

  std::span<const Question> questions_;
};

class EngineFaults : public testing::TestWithParam<std::tuple<Build, Call>> {
 protected:
  EngineFaults() {
    Engine cold(*backend, tokenizer, options);
    const auto add = [&](std::vector<Token> prompt, std::size_t more, Token step) {
      std::ranges::copy(counting_tokens(more, step), std::back_inserter(prompt));
      Request request;
      request.prompt = std::move(prompt);
      request.sampling.seed = 1;
      request.sampling.ignore_eos = true;
      request.max_tokens = 6;
      request.top_logprobs = 2;
      request.slot = questions.size() % kRestoredSlot;
      if (questions.size() == 3) {
        request.readout = {{3, 70, 255}, true};
        request.slot = 1;
      }
      questions.push_back(with_cold_answer(cold, request));
    };
    // A KVarN record is sealed at token 256. The first answer crosses it, with drafts.
    const std::vector<Token> trunk = counting_tokens(190);
    add(trunk, 63, 2);
    add(trunk, 9, 3);
    add({}, 40, 5);
    add(trunk, 4, 7);
    std::vector<Token> history = questions[0].request.prompt;
    std::ranges::copy(questions[0].cold.tokens, std::back_inserter(history));
    add(history, 5, 11);
    add(questions[2].request.prompt, 3, 13);

    options.step_rows = 150;
    options.prefix.checkpoint_tokens = 128;
    options.cache_bytes = options.bytes_needed(model.program.state) * 5 / 2;
    options.drafting.profit.enabled = false;
    options.drafting.drafters = {[&](Backend&, PagePool&) -> std::unique_ptr<Drafter> {
      return std::make_unique<InformedDrafter>(questions);
    }};
    if (model.head) {
      options.drafting.drafters = {model_drafter(*model.head, 2, 0)};
    }
  }

  void start(const std::filesystem::path& cache) {
    engine.reset();
    auto tier =
        std::make_unique<DiskTier>(DiskOptions{cache, 64 * kMiB}, format.key, format.layout);
    disk = tier.get();
    engine.emplace(*backend, tokenizer, options, std::move(tier));
  }

  // Once all is quiet, only cached states hold memory.
  EngineStatus settled() {
    status_when_idle(*engine);
    disk->flush();
    return status_when_idle(*engine);
  }

  void save_slot(const Folder& slots, const Fault& fault) {
    const std::string earlier = "CAIRNSLT, and what was saved before";
    write_whole(slots.path() / "slot", earlier);
    fault.retrying([&] { write_slot_file(slots, "slot", engine->save_slot(kSavedSlot), format); },
                   [&] { EXPECT_EQ(read_whole(slots.path() / "slot"), earlier); });
    EXPECT_EQ(slots.names().size(), 1);
  }

  std::size_t restore_slot(const Folder& slots, const Fault& fault) {
    const AllocateState allocate = std::bind_front(&Engine::allocate_state, &*engine);
    std::size_t resumable = 0;
    fault.retrying(
        [&] {
          LoadedSlot loaded = read_slot_file(slots, "slot", format, allocate);
          resumable = engine->restore_slot(kRestoredSlot, std::move(loaded.slot));
        },
        [&] { EXPECT_EQ(engine->slots()[kRestoredSlot].tokens, 0); });
    return resumable;
  }

  static void expect_only_whole_files(const std::filesystem::path& cache) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(cache)) {
      const std::string name = entry.path().filename();
      EXPECT_TRUE(entry.is_directory() || name == "lock" || is_page_file_name(name) ||
                  is_state_file_name(name))
          << name;
    }
  }

  void live(const Fault& fault) {
    const TemporaryFolder folder;
    const Folder slots = Folder::created(folder / "slots");
    const auto first_turns = std::span(questions).first(4);
    const auto next_turns = std::span(questions).last(2);
    backend = make_cpu_backend(model.program, {1, ""});

    start(folder / "cache");
    std::size_t failed = ask_together(*engine, first_turns, fault);
    const EngineStatus first = settled();
    save_slot(slots, fault);

    start(folder / "cache");
    fault.end_if_struck();
    failed += ask_together(*engine, next_turns, fault);
    const EngineStatus second = settled();
    const std::size_t resumable = restore_slot(slots, fault);
    failed += ask_together(*engine, next_turns.first(1), fault);
    engine.reset();
    fault.end();

    // Whatever the fault left on disk must be sound.
    start(folder / "cache");
    EXPECT_EQ(ask_together(*engine, next_turns, fault), 0);
    const EngineStatus last = settled();
    EXPECT_LE(last.used_bytes, last.prefix.bytes);
    EXPECT_LE(first.used_bytes, first.prefix.bytes);
    EXPECT_LE(second.used_bytes, second.prefix.bytes);
    engine.reset();
    expect_only_whole_files(folder / "cache");

    const Call call = fault.call();
    // A read that fails costs its page, which other states may have shared.
    if (call != Call::kRead && call != Call::kShortRead) {
      EXPECT_EQ(second.store->rejections + last.store->rejections, 0);
    }
    const bool is_needed = call == Call::kHeap || call == Call::kPage || call == Call::kReadAt;
    EXPECT_LE(failed, !is_needed ? 0 : (fault.lasts() ? first_turns.size() : 1));
    if (fault.is_harmless()) {
      EXPECT_GT(first.shared_prefills, 0);
      EXPECT_GT(first.prefix.checkpoints.saved, 0);
      EXPECT_GT(first.store->writes, 0);
      EXPECT_GT(first.drafted_tokens, first.accepted_tokens);
      EXPECT_TRUE(model.head || first.accepted_tokens > 0);
      EXPECT_EQ(second.store->reads, next_turns.size());
      EXPECT_GT(resumable, 250);
    }
  }

  const Build& build = std::get<Build>(GetParam());
  NarrowModel model{build.architecture, build.has_head};
  Tokenizer tokenizer{model.file.metadata()};
  std::unique_ptr<Backend> backend = make_cpu_backend(model.program, {1, ""});
  EngineOptions options = {.context = kLifeContext, .cache = {{{build.type, build.type}}}};
  SlotFormat format = {std::string(kChecksumBytes, 'v'), model.program.vocabulary_size,
                       std::string(kChecksumBytes, 'k'), options.layout(model.program.state)};
  std::vector<Question> questions;
  std::optional<Engine> engine;
  DiskTier* disk = nullptr;
};

TEST_P(EngineFaults, ChangeNoBitsAndLeakNothing) {
  const Call call = std::get<Call>(GetParam());
  // The files are alike for all builds, and the shorter scenarios try the commonest calls in full.
  const bool is_common = call == Call::kHeap || call == Call::kOpen || call == Call::kReadAt;
  const bool tries_all = build.type == CacheType::kKvarn4 && !is_common;
  try_each_fault(
      call, [&](const Fault& fault) { live(fault); }, tries_all ? Fault::kNever : kSampledPlaces);
}

INSTANTIATE_TEST_SUITE_P(
    Builds, EngineFaults,
    testing::Combine(testing::Values(Build{"dense_f16", "llama", CacheType::kF16},
                                     Build{"hybrid_kvarn4", "qwen35", CacheType::kKvarn4},
                                     Build{"hybrid_q8_0_mtp", "qwen35", CacheType::kQ80, true}),
                     testing::Values(Call::kHeap, Call::kPage, Call::kCheckpoint, Call::kOpen,
                                     Call::kWrite, Call::kFsync, Call::kRename, Call::kRead,
                                     Call::kReadAt)),
    [](const auto& test) {
      return fmt::format("{}_{}", std::get<Build>(test.param).name,
                         name_of(std::get<Call>(test.param)));
    });

}  // namespace
}  // namespace cairn
