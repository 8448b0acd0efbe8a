// What a saved state's bits depend on, and what they must not.

#include "program/numerics.h"

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <set>

#include "oracle/logits.h"
#include "prefix/disk/slot_file.h"
#include "prefix/disk/state_key.h"
#include "prefix/made_up_states.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

using enum CacheType;

ModelRecipe small_hybrid(std::size_t head_size = 64) {
  ModelRecipe recipe = tiny_recipe("qwen35");
  recipe.layers = 2;
  recipe.width = recipe.ffn_width = 32;
  recipe.heads = 2;
  recipe.kv_heads = 1;
  recipe.head_size = head_size;
  recipe.rope_dims = 8;
  recipe.delta_value_heads = 2;
  return recipe;
}

struct Model {
  explicit Model(const ModelRecipe& recipe)
      : file((write_generated_model(recipe, folder / "model.gguf"), folder / "model.gguf")) {}

  TemporaryFolder folder;
  ModelFile file;
  Program program = load_program(file);
};

// The slot file of a state, in memory that held `litter` before.
std::string saved_bytes(Backend& backend, const CacheSettings& cache, int litter,
                        std::size_t length = 150) {
  PagePool pool(CacheLayout(backend.program().state, cache));
  std::vector<PageRef> spares = {pool.take_recurrent()};
  for (const PageKind kind : pool.layout().kinds()) {
    for (int count = 0; count < 4 && pool.layout().page_bytes(kind) > 0; ++count) {
      spares.push_back(pool.take_page(kind));
    }
  }
  for (const PageRef& memory : spares) {
    std::memset(memory->data(), litter, memory->size());
  }
  spares.clear();

  SavedSlot slot{"", counting_tokens(length), {{}}};
  Step step(pool);
  step.add(slot.states[0].state, slot.tokens, Logits::kNone);
  backend.run(std::move(step));
  const TemporaryFolder folder;
  const std::string any(32, 'k');
  write_slot_file(Folder::existing(folder.path()), "slot", slot, {any, 383, any, pool.layout()});
  return read_whole(folder / "slot");
}

TEST(SavedBytes, HoldNothingThatTheMemoryHeldBefore) {
  // Heads of 40 leave padding in full pages too.
  for (const std::size_t head_size : {64U, 40U}) {
    const Model model(small_hybrid(head_size));
    const auto backend = make_cpu_backend(model.program, {1, ""});
    for (const CacheTypeInfo& type : cache_types()) {
      for (const std::size_t tail : {0U, 16U}) {
        const CacheSettings cache{{{type.type, type.type}}, tail};
        EXPECT_TRUE(!type.fits(head_size) ||
                    saved_bytes(*backend, cache, 0) == saved_bytes(*backend, cache, 0xff))
            << type.name << " with a tail of " << tail << " and heads of " << head_size;
      }
    }
  }
}

std::string digest_of_states(const std::string& instruction_set) {
  FieldDigest digest;
  for (const char* architecture : {"llama", "qwen2", "qwen3", "qwen35"}) {
    for (const char* weights : {"F16", "Q8_0", "Q4_K_M"}) {
      ModelRecipe recipe = tiny_recipe(architecture);
      recipe.quantization = weights;
      recipe.ffn_width = 256;
      recipe.distinct_rows = 16;
      const Model model(recipe);
      const auto backend = make_cpu_backend(model.program, {1, instruction_set});
      digest.add(bytes_of<float>(run_tokens(*backend, counting_tokens(20)).back()));
    }
  }
  const Model model(small_hybrid());
  const auto backend = make_cpu_backend(model.program, {1, instruction_set});
  for (const CacheTypeInfo& type : cache_types()) {
    // Long enough for queries to read a sealed record.
    const CacheSettings cache{{{type.type, type.type}}};
    digest.add(saved_bytes(*backend, cache, 0, 390));
    digest.add(bytes_of<float>(run_tokens(*backend, counting_tokens(390), 512, cache).back()));
  }
  return to_hexadecimal(digest.finish()).substr(0, 16);
}

// If it fails because the bits were meant to change, raise kNumericsVersion and pin them again. If
// only the generated models changed, pin them again.
TEST(NumericsVersion, ChangesWithTheBits) {
  const std::map<std::string, std::string> pinned = {{"SSE2", "1:3120e88c9393b7d4"},
                                                     {"AVX2", "1:58f93b861230a391"}};
  const std::string math = to_hexadecimal(math_library_digest()).substr(0, 16);
  if (math != "52d625478fea828e" || !pinned.contains(cpu_instruction_sets().back())) {
    GTEST_SKIP() << "the bits are pinned on x86-64 with another C library than " << math;
  }
  for (const std::string& set : cpu_instruction_sets()) {
    if (pinned.contains(set)) {
      EXPECT_EQ(fmt::format("{}:{}", kNumericsVersion, digest_of_states(set)), pinned.at(set));
    }
  }
}

TEST(StateKey, ChangesWithAllThatChangesTheBitsAndNothingElse) {
  const Model model(small_hybrid());
  const auto key = [&](const CacheSettings& cache, std::size_t context = 4096) {
    return state_key("model", model.program, CacheLayout(model.program.state, cache, context), "");
  };
  const std::vector<LayerTypes> kvarn = {{kKvarn4, kKvarn4}};
  const std::vector<LayerTypes> block = {{kQ40, kQ40}};
  const CacheLayout plain(model.program.state);
  const std::vector<std::string> keys = {
      key({}),
      key({{{kF16, kBf16}}}),
      key({kvarn}),
      key({kvarn, 256}),
      key({kvarn, 0, kBf16}),
      key({kvarn, 0, {}, false, KvarnEncoder::kPublished}),
      key({block}),
      key({{{kIq4Nl, kQ40}}}),
      key({block, 0, {}, true}),
      key({block, 1}),
      state_key("other", model.program, plain, ""),
      state_key("model", model.program, plain, "another device"),
      state_key("model", load_program(model.file, {{}, 5e5, {}, {}}), plain, ""),
      state_key("model", load_program(model.file, {RopeScaling::kYarn, {}, 2, {}}), plain, "")};
  EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), keys.size());

  EXPECT_EQ(key({kvarn}, 1000), key({kvarn, 100, kF16, true}));
  EXPECT_EQ(key({kvarn}, 128), key({}));
  EXPECT_EQ(key({block, 0, kF16, false, KvarnEncoder::kPublished}), key({block}));
}

TEST(ModelDigest, FollowsTheContentAndNotTheName) {
  spdlog::set_level(spdlog::level::warn);
  const Model model(small_hybrid());
  const auto digest = [&](const char* name) {
    return model_digest(ModelFile(model.folder / name), model.folder / "memory");
  };
  std::filesystem::copy_file(model.file.path(), model.folder / "copy.gguf");
  EXPECT_EQ(digest("copy.gguf"), digest("model.gguf"));
  flip_bit(model.folder / "copy.gguf", model.file.size_bytes() - 1000);
  EXPECT_NE(digest("copy.gguf"), digest("model.gguf"));
}

}  // namespace
}  // namespace cairn
