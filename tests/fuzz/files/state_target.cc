// A saved slot, or a state or a page of the disk tier. An input is a byte that chooses the model
// and its cache, and then the file in shorthand. The model continues any state that is read.

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "cpu/cpu_backend.h"
#include "fuzz/files/file_targets.h"
#include "fuzz/files/sample_models.h"
#include "fuzz/files/scratch.h"
#include "fuzz/files/state_shorthand.h"
#include "models/registry.h"
#include "prefix/disk/catalogue.h"
#include "prefix/disk/slot_file.h"
#include "prefix/disk/state_names.h"

namespace cairn::fuzz {
namespace {

constexpr std::string_view kStateSalt = "salt";
// A sink, a sealed record and a tail. The next token fills a page.
constexpr std::size_t kStateTokens = 3 * kPageTokens - 1;

class StateReader {
 public:
  StateReader(const std::string& architecture, const CacheSettings& cache)
      : folder_(scratch_path("states-of-" + architecture)),
        tier_(folder_),
        file_(sample_model(sample_recipe(architecture)).write(folder_ / "model.gguf")),
        program_(load_program(file_)),
        backend_(make_cpu_backend(program_, {1, ""})),
        pool_(CacheLayout(program_.state, cache), 8 * kMiB),
        format_{std::string(kChecksumBytes, 'v'), program_.vocabulary_size,
                std::string(kChecksumBytes, 'k'), pool_.layout(), program_.trained_context} {}

  // A slot, a state and a page.
  std::vector<std::string> sound_files() {
    const SequenceState state = blank_state(tokens_);
    const SequenceState start = blank_state(std::span(tokens_).first(kPageTokens));
    const SavedSlot slot{
        std::string(kStateSalt), tokens_, {{start, StateRole::kBoundary}, {state}}};
    write_slot_file(Folder::existing(folder_), "slot", slot, format_);
    tier_.write_state(state_name(), {&page_identity_, 1}, record_of(state));
    tier_.write_page(page_identity_, pool_.layout(), held_pages(state).front());
    return {file_bytes(folder_ / "slot"), file_bytes(state_path()), file_bytes(page_path())};
  }

  void read(const std::string& file) {
    if (file.starts_with("CAIRNSTA")) {
      read_state(file);
    } else if (file.starts_with("CAIRNPAG")) {
      read_page(file);
    } else {
      read_slot(file);
    }
  }

 private:
  std::string state_name() const {
    return StateNames(format_.key, kStateSalt, tokens_).state(tokens_.size());
  }
  std::filesystem::path state_path() const { return tier_.states().path() / state_name(); }
  std::filesystem::path page_path() const {
    return tier_.pages().path() / page_file_name(page_identity_);
  }
  StateRecord record_of(const SequenceState& state) const {
    return {format_.key, kStateSalt, pool_.layout(), state};
  }

  SequenceState blank_state(std::span<const Token> tokens) {
    SequenceState state = SequenceState::allocate(pool_, tokens, {});
    for (const HeldPage& page : held_pages(state)) {
      std::memset(page.memory->data(), 0, page.memory->size());
    }
    if (const PageRef& recurrent = state.recurrent()) {
      std::memset(recurrent->data(), 0, recurrent->size());
    }
    return state;
  }

  void advance(SequenceState& state) {
    Step step(pool_);
    step.add(state, std::span(tokens_).first(1), Logits::kLast);
    backend_->run(std::move(step));
  }

  void read_slot(const std::string& file) {
    put_file(folder_ / "slot", file);
    const Folder folder = Folder::existing(folder_);
    LoadedSlot loaded =
        read_slot_file(folder, "slot", format_, [&](auto tokens, const SequenceState& relative) {
          return SequenceState::allocate(pool_, tokens, relative);
        });
    ensure(loaded.shortfall.empty() ? loaded.slot.states.size() == loaded.places.size()
                                    : loaded.slot.states.size() <= loaded.places.size(),
           "a state that is left out has a reason");
    // The writer checks that the states are ever longer prefixes of the tokens.
    write_slot_file(folder, "copy", loaded.slot, format_);
    if (!loaded.slot.states.empty()) {
      advance(loaded.slot.states.back().state);
    }
    if (!loaded.shortfall.empty()) {
      throw Error(ErrorCode::kInvalidArgument, loaded.shortfall);
    }
  }

  void read_state(const std::string& file) {
    put_file(state_path(), file);
    tier_.pages_of(state_name());
    Catalogue catalogue;
    catalogue.survey(tier_);
    SequenceState state = blank_state(tokens_);
    tier_.read_state(state_name(), record_of(state));
    advance(state);
    catalogue.shrink_to(tier_, 0);
    ensure(catalogue.bytes() == 0, "an empty catalogue counts no bytes");
  }

  void read_page(const std::string& file) {
    put_file(page_path(), file);
    SequenceState state = blank_state(tokens_);
    tier_.read_page(page_identity_, held_pages(state).front());
    advance(state);
  }

  const std::vector<Token> tokens_ = std::vector<Token>(kStateTokens);
  const std::string page_identity_ = std::string(kChecksumBytes, 'p');
  std::filesystem::path folder_;
  StateFolder tier_;
  ModelFile file_;
  Program program_;
  std::unique_ptr<Backend> backend_;
  PagePool pool_;
  SlotFormat format_;
};

std::deque<StateReader>& state_readers() {
  using enum CacheType;
  static std::deque<StateReader> readers = [] {
    std::deque<StateReader> made;
    made.emplace_back("llama", CacheSettings{});
    made.emplace_back("qwen35", CacheSettings{.layers = {{kKvarn4, kKvarn3}}});
    made.emplace_back("gemma3", CacheSettings{.layers = {{kQ80, kQ41}}, .tail_tokens = 16});
    return made;
  }();
  return readers;
}

void run_state_file(std::string_view input) {
  if (!input.empty()) {
    const std::size_t choice = static_cast<unsigned char>(input.front()) % state_readers().size();
    state_readers()[choice].read(from_shorthand(input.substr(1)));
  }
}

std::vector<std::string> state_seeds() {
  std::vector<std::string> seeds;
  char choice = 0;
  for (StateReader& reader : state_readers()) {
    for (const std::string& file : reader.sound_files()) {
      seeds.push_back(choice + to_shorthand(file));
      ensure(seeds.back().ends_with(kSealMark), "a seed's checksums are all marked");
    }
    ++choice;
  }
  return seeds;
}

// Fills a run with halves or floats that are tiny, huge or no numbers.
std::string mutate_state_file(std::string_view input, std::uint32_t seed) {
  Dice dice(seed);
  std::string changed(input);
  const std::size_t run = changed.find(kRunMark, dice.below(changed.size() + 1));
  if (run == std::string::npos || run + kRunMark.size() == changed.size() || !dice.one_in(4)) {
    return "";
  }
  changed[run + kRunMark.size()] = dice.one_of({'\x01', '\x3C', '\x7B', '\x7C', '\x7F', '\xFF'});
  return changed;
}

}  // namespace

Target state_target() {
  return {.name = "state-file",
          .run = run_state_file,
          .seeds = state_seeds,
          .words = {std::string(kSealMark), std::string(kRunMark)},
          .mutate = mutate_state_file};
}

}  // namespace cairn::fuzz
