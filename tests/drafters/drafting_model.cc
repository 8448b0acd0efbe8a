#include "drafters/drafting_model.h"

#include <string>
#include <utility>

#include "cpu/cpu_backend.h"
#include "draft/drafter.h"
#include "draft/model_drafter.h"

namespace cairn {
namespace {

// Passes steps on to another back end and its sides, and keeps their logits.
class Tap final : public Backend {
 public:
  explicit Tap(Backend& inner) : Backend(inner.program()), inner_(&inner) {
    for (std::size_t index = 0; index < program().sides.size(); ++index) {
      add_side(std::make_unique<Tap>(inner.side(index)));
    }
  }

  std::string description() const override { return inner_->description(); }

  std::vector<std::vector<float>> seen;

 private:
  std::span<const float> execute(const Step& step) override {
    const StepLogits logits = inner_->verify(step);
    features_ = {logits.features(0).data(), logits.size() * logits.features(0).size()};
    for (std::size_t output = 0; output < logits.size(); ++output) {
      seen.emplace_back(logits[output].begin(), logits[output].end());
    }
    return {logits[0].data(), logits.size() * logits[0].size()};
  }
  std::span<const float> features() const override { return features_; }

  Backend* inner_;
  std::span<const float> features_;
};

}  // namespace

DraftingModel::DraftingModel(const std::filesystem::path& model,
                             const std::optional<std::filesystem::path>& sidecar_path)
    : file(model),
      sidecar(sidecar_path ? std::make_unique<ModelFile>(*sidecar_path) : nullptr),
      program(load_program(file)),
      attached(attach_drafter(program, file, {},
                              sidecar_kind(sidecar ? *sidecar : file).value_or(DrafterKind::kMtp),
                              sidecar.get())),
      backend(make_cpu_backend(program, {1, ""})) {}

DraftTrace DraftingModel::draft(std::span<const Token> tokens, std::size_t most,
                                double least_probability, const CacheSettings& cache) const {
  PagePool pool{CacheLayout(program.state, cache)};
  SequenceState state;
  Step step(pool);
  step.add(state, tokens.first(tokens.size() - 1), Logits::kNone);
  backend->run(std::move(step));

  Tap tap(*backend);
  Proposal proposal;
  proposal.subject.tokens = tokens;
  proposal.subject.state = &state;
  proposal.most = most;
  model_drafter(attached, most, least_probability)(tap, pool)->propose({&proposal, 1});
  return {proposal.tokens, dynamic_cast<Tap&>(tap.side(attached.side)).seen};
}

}  // namespace cairn
