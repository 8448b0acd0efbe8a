#include "models/residual_streams.h"

#include <utility>

#include "base/error.h"
#include "models/feed_forward.h"
#include "weights/flash_next_limits.h"

namespace cairn {

ResidualStreams::ResidualStreams(Recorder& recorder)
    : recorder_(&recorder),
      count_(recorder.reader().size("hyper_connection.count")),
      value_(recorder.value("streams", count_ * recorder.width())),
      gates_(recorder.value("stream gates", count_)) {
  if (count_ < 2 || count_ > kMostStreams) {
    recorder.reader().reject(
        fmt::format("it has {} residual streams, not 2 to {}", count_, kMostStreams));
  }
}

void ResidualStreams::set_stream(std::size_t stream) {
  const std::size_t width = recorder_->width();
  recorder_->add(op::Copy{recorder_->residual(), 0, value_, stream * width, width});
}

Value ResidualStreams::add_norm(const std::string& name, Value input, Value output, float gain) {
  const std::size_t width = recorder_->width();
  const Norm all = recorder_->read_norm(name, count_ * width);
  std::vector<Norm> norms(count_, {{}, all.epsilon});
  for (std::size_t channel = 0; channel < all.weight.size(); ++channel) {
    norms[channel / width].weight.push_back(all.weight[channel] * gain);
  }
  recorder_->add(op::NormStreams{input, std::move(norms), output});
  return output;
}

// Both projections are divided by the number of streams, and the mix is their mean, so the norm
// divides once for all three.
Value ResidualStreams::add_mix(const std::string& name, bool sets_gates) {
  Recorder& recorder = *recorder_;
  const std::size_t all = recorder.width(value_);
  const Value normed = add_norm(name + "_norm", value_, recorder.value("normed streams", all),
                                1 / static_cast<float>(count_));
  const Value low = recorder.value("low rank", recorder.reader().size("hyper_connection.low_rank"));
  if (sets_gates) {
    recorder.add_pairs(normed,
                       {{name + "_down_inject", name + "_down", name + "_inject", low, gates_}});
  } else {
    recorder.add_linear(name + "_down", normed, low);
  }
  recorder.add(op::Gate{low, Activation::kSigmoid, low});  // SiLU
  const Value mix = recorder.add_linear(name + "_up", low, recorder.value("stream mix", all));
  recorder.add(op::Gate{mix, Activation::kSigmoid, normed});
  const Value input = recorder.value("normed", recorder.width());
  recorder.add(op::SumStreams{normed, input});
  return input;
}

void ResidualStreams::add_block_result() {
  recorder_->add(op::SpreadStreams{recorder_->residual(), gates_, 2, value_, true});
}

void ResidualStreams::add_experts(std::size_t layer) {
  cairn::add_experts(*recorder_, layer, read_for_block(in_layer(layer, "hc_ffn")),
                     /*accumulate=*/false);
  add_block_result();
}

}  // namespace cairn
