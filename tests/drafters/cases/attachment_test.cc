#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <variant>

#include "base/error.h"
#include "cpu/cpu_memory.h"
#include "drafters/cases/generated_pair.h"
#include "oracle/logits.h"
#include "prefix/disk/state_key.h"

namespace cairn {
namespace {

using testing::HasSubstr;
using Edit = std::function<void(EditableModel&)>;

class AttachmentTest : public testing::Test {
 protected:
  std::filesystem::path write(const std::string& shape, const ModelFile& model,
                              const Edit& edit = {}) {
    EditableModel drafter = generated_drafter(shape, model);
    if (edit) {
      edit(drafter);
    }
    return drafter.write(folder / std::to_string(files_++));
  }

  // Why a drafter is refused, which must leave the program as it was.
  static std::string refusal(const ModelFile& model, DrafterKind kind,
                             const std::filesystem::path& drafter) {
    const ModelFile sidecar(drafter);
    Program program = load_program(model);
    const std::size_t ops = program.ops.size();
    try {
      attach_drafter(program, model, {}, kind, &sidecar);
    } catch (const Error& error) {
      EXPECT_EQ(program.ops.size(), ops);
      EXPECT_THAT(error.what(), HasSubstr(drafter.string()));
      return error.what();
    }
    return "accepted";
  }

  std::string dflash_refusal(const Edit& edit) {
    return refusal(target, DrafterKind::kDflash, write("dflash", target, edit));
  }

  ModelFile other_model(const std::function<void(ModelRecipe&)>& change) {
    ModelRecipe recipe = tiny_recipe("qwen35");
    change(recipe);
    const auto path = folder / std::to_string(files_++);
    write_generated_model(recipe, path);
    return ModelFile(path);
  }

  TemporaryFolder folder;
  ModelFile target{write_target("qwen35", folder / "target")};

 private:
  int files_ = 0;
};

constexpr std::array<std::pair<const char*, DrafterKind>, 4> kSidecars = {
    {{"mtp-sidecar", DrafterKind::kMtp},
     {"eagle3", DrafterKind::kEagle3},
     {"dflash2", DrafterKind::kDflash},
     {"dspark", DrafterKind::kDspark}}};

TEST_F(AttachmentTest, FilesAreToldApartAndRefusedAsAnyOtherKind) {
  for (const auto& [shape, kind] : kSidecars) {
    const auto path = write(shape, target);
    EXPECT_EQ(sidecar_kind(ModelFile(path)), kind);
    for (const auto& [other, asked] : kSidecars) {
      EXPECT_THAT(refusal(target, asked, path),
                  HasSubstr(asked == kind ? "accepted"
                                          : fmt::format("use --spec-type {}", drafter_name(kind))));
    }
  }
  const ModelFile whole(write("mtp", target));
  EXPECT_TRUE(has_mtp_head(whole));
  EXPECT_FALSE(has_mtp_head(target));
  EXPECT_EQ(sidecar_kind(whole), std::nullopt);
  EXPECT_THAT(refusal(target, DrafterKind::kMtp, target.path()), HasSubstr("holds no draft-mtp"));
  EXPECT_THAT(dflash_refusal([](EditableModel& drafter) {
                drafter.metadata.set_text("general.architecture", "dflash-draft");
              }),
              HasSubstr("older dflash-draft schema"));
}

TEST_F(AttachmentTest, AnotherModelsDrafterIsRefusedByWhatDiffers) {
  const ModelFile wider = other_model([](ModelRecipe& recipe) { recipe.width = 128; });
  const ModelFile wordier = other_model([](ModelRecipe& recipe) { recipe.vocabulary_size = 400; });
  const ModelFile deeper = other_model([](ModelRecipe& recipe) { recipe.layers = 8; });
  for (const auto& [shape, kind] : kSidecars) {
    SCOPED_TRACE(shape);
    EXPECT_THAT(refusal(target, kind, write(shape, wider)), HasSubstr("hidden size of 128"));
    EXPECT_THAT(refusal(target, kind, write(shape, wordier)), HasSubstr("vocabulary"));
    EXPECT_THAT(refusal(target, kind, write(shape, deeper)), HasSubstr("the model has 4"));
  }
  const ModelFile gemma(write_target("gemma4", folder / "gemma"));
  EXPECT_THAT(refusal(target, DrafterKind::kMtp, write("assistant", gemma)),
              HasSubstr("for the gemma4 architecture"));
  EXPECT_THAT(refusal(gemma, DrafterKind::kMtp, write("mtp-sidecar", target)),
              HasSubstr("for the qwen35 architecture"));
}

TEST_F(AttachmentTest, TokensAreComparedByTheirTextsAndIdsAreInRange) {
  EXPECT_THAT(dflash_refusal([](EditableModel& drafter) {
                std::vector<std::string> texts = drafter.metadata.texts("tokenizer.ggml.tokens");
                texts['a'] = "other";
                drafter.metadata.set_texts("tokenizer.ggml.tokens", texts);
              }),
              HasSubstr(R"(token 97 is "other" in its vocabulary, and "a" in the model's)"));
  EXPECT_EQ(dflash_refusal(
                [](EditableModel& drafter) { drafter.metadata.erase("tokenizer.ggml.tokens"); }),
            "accepted");
  EXPECT_THAT(dflash_refusal([](EditableModel& drafter) {
                drafter.metadata.set_count("tokenizer.ggml.mask_token_id", 383);
              }),
              HasSubstr("its mask is token 383"));
  EXPECT_THAT(dflash_refusal([](EditableModel& drafter) {
                const std::int32_t token = 383;
                drafter.set({"d2t", GGML_TYPE_I32}, std::as_bytes(std::span(&token, 1)));
              }),
              HasSubstr("its d2t names token 383"));
}

TEST_F(AttachmentTest, ATensorOfAnUnknownVariantIsRefused) {
  EXPECT_THAT(dflash_refusal([](EditableModel& drafter) {
                drafter.set("blk.0.attn_sinks.weight", 4, 1, [](auto, auto) { return 1; });
              }),
              HasSubstr("attn_sinks"));
}

TEST_F(AttachmentTest, OnlyATapAtTheHeadDelaysTheDroppingOfRows) {
  const auto ops_after_drop = [](const Program& program) {
    return program.ops.end() - std::ranges::find_if(program.ops, [](const Op& any) {
             return std::holds_alternative<op::KeepOutputs>(any);
           });
  };
  const Program plain = load_program(target);
  const std::vector<Token> tokens = random_tokens(40, 256);
  const LogitRows expected = cairn_logits(target.path(), tokens);
  for (const std::string shape : {"eagle3", "dflash", "dflash-windows", "mtp-sidecar"}) {
    const DraftingModel model(target.path(), write(shape, target));
    const bool taps_head = shape == "dflash-windows" || shape == "mtp-sidecar";
    EXPECT_EQ(ops_after_drop(model.program), taps_head ? 2 : ops_after_drop(plain)) << shape;
    EXPECT_EQ(run_tokens(*model.backend, tokens, 7), expected) << shape;
    for (const std::size_t start : model.program.layer_starts) {
      EXPECT_TRUE(std::holds_alternative<op::RmsNorm>(model.program.ops[start])) << shape;
    }
  }
}

TEST_F(AttachmentTest, SavedStatesAreKeyedByTheSidecarsContent) {
  const auto digest = [&](const Edit& edit) {
    const DraftingModel model(target.path(), write("dflash", target, edit));
    return weights_digest(model.file, model.program, {});
  };
  const auto retrain = [](EditableModel& drafter) {
    drafter.fill("fc.weight", [](auto, auto) { return 1; });
  };
  EXPECT_EQ(weights_digest(target, load_program(target), {}), model_digest(target, {}));
  EXPECT_EQ(digest({}), digest({}));
  EXPECT_NE(digest({}), digest(retrain));
}

TEST_F(AttachmentTest, TheMemoryPlanCountsTheSideAndASharedHeadOnce) {
  const Program plain = load_program(target);
  const DraftingModel model(target.path(), write("dflash", target));
  std::size_t sidecar_bytes = 0;
  for (const Tensor& tensor : model.sidecar->tensors()) {
    sidecar_bytes += tensor.bytes.size();
  }
  EXPECT_NEAR(cpu_weight_bytes(model.program, {}) - cpu_weight_bytes(plain, {}), sidecar_bytes,
              static_cast<double>(target.find_tensor("token_embd.weight")->bytes.size()) / 2);
  Program without_side = model.program;
  without_side.sides.clear();
  EXPECT_GT(cpu_scratch_bytes(model.program, {}, 64, 64),
            cpu_scratch_bytes(without_side, {}, 64, 64) + 64 * 383 * sizeof(float));
}

}  // namespace
}  // namespace cairn
