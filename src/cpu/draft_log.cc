#include "cpu/draft_log.h"

#include <algorithm>
#include <variant>

namespace cairn {
namespace {

std::vector<Value> recurrent_inputs(const Op& any) {
  if (const auto* net = std::get_if<op::DeltaNet>(&any)) {
    return {net->qkv, net->alpha, net->beta};
  }
  if (const auto* convolution = std::get_if<op::CausalConvolution>(&any)) {
    return {convolution->input};
  }
  if (const auto* delay = std::get_if<op::Delay>(&any)) {
    return {delay->input};
  }
  return {};
}

std::size_t logged_floats(const Program& program, const Op& any) {
  std::size_t floats = 0;
  for (const Value input : recurrent_inputs(any)) {
    floats += program.widths[input.index];
  }
  return floats;
}

}  // namespace

DraftLog::DraftLog(const Program& program, Workspace& workspace) : workspace_(&workspace) {
  for (const Op& any : program.ops) {
    entries_.push_back({recurrent_inputs(any), draft_floats_});
    draft_floats_ += logged_floats(program, any);
  }
}

std::size_t DraftLog::scratch_bytes(const Program& program, std::size_t drafts) {
  std::size_t floats = 0;
  for (const Op& any : program.ops) {
    floats += logged_floats(program, any);
  }
  return mapped_bytes(drafts * floats * sizeof(float));
}

void DraftLog::reserve(std::size_t drafts) {
  rows_.reserve(drafts * draft_floats_ * sizeof(float));
}

void DraftLog::copy(std::size_t op, const Step& step, bool saving) const {
  std::size_t draft = 0;
  for (const Step::Span& span : step.spans()) {
    const std::size_t end = span.first_row + span.rows;
    for (std::size_t row = end - span.drafts; row < end; ++row) {
      float* logged = rows_.as<float>() + draft++ * draft_floats_ + entries_[op].offset;
      for (const Value input : entries_[op].inputs) {
        float* live = workspace_->row(input, row);
        std::copy_n(saving ? live : logged, workspace_->width(input), saving ? logged : live);
        logged += workspace_->width(input);
      }
    }
  }
}

}  // namespace cairn
