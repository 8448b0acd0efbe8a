#include "cpu/experts.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <variant>

namespace cairn {
namespace {

// A wave has room for an expert that every row visits, and for all of a short step's visits.
std::size_t wave_visits(const op::Experts& op, std::size_t rows) {
  constexpr std::size_t kShortStep = 256;
  return std::max(rows, std::min(rows * op.used, kShortStep));
}

std::size_t operand_bytes(InputFormat format, std::size_t width, std::size_t rows) {
  return format == InputFormat::kFloat ? rows * width * sizeof(float)
                                       : input_chunk_bytes(width, rows);
}

}  // namespace

ExpertRunner::ExpertRunner(const Program& program, const PackedWeights& weights, ExpertCache* cache,
                           Workspace& workspace)
    : program_(&program), workspace_(&workspace), weights_(weights), cache_(cache) {
  for (const Op& any : program.ops) {
    if (const auto* op = std::get_if<op::Experts>(&any)) {
      next_place_.reserve(op->experts());
      groups_.reserve(op->experts());
      needs_.reserve(op->experts());
      awaited_.reserve(op->experts());
      arrived_.reserve(op->experts());
    }
  }
}

ExpertRunner::Sizes ExpertRunner::sizes(const Program& program, std::size_t rows) {
  Sizes sizes;
  const auto need = [&](std::size_t part, std::size_t bytes) {
    sizes.parts[part] = std::max(sizes.parts[part], bytes);
  };
  for (const Op& any : program.ops) {
    const auto* op = std::get_if<op::Experts>(&any);
    if (op == nullptr) {
      continue;
    }
    need(kChosen, rows * op->used * sizeof(Visit));
    need(kGrouped, rows * op->used * sizeof(Visit));
    const std::size_t width = op->gate->columns();
    const std::size_t visits = wave_visits(*op, rows);
    for (const InputFormat format :
         {InputFormat::kFloat, InputFormat::kSmallBlocks, InputFormat::kSuperBlocks}) {
      if (format != InputFormat::kFloat) {
        need(kRounded + format_index(format), operand_bytes(format, width, rows));
      }
      need(kInputs + format_index(format), operand_bytes(format, width, visits));
      need(kHidden + format_index(format), operand_bytes(format, op->hidden_width(), visits));
    }
    sizes.matmul = kMatmulScratchBytes;
    sizes.products = tile_output_bytes(rows);
  }
  return sizes;
}

std::size_t ExpertRunner::scratch_bytes(const Program& program, std::size_t threads,
                                        std::size_t rows) {
  const Sizes needed = sizes(program, rows);
  std::size_t bytes =
      ThreadScratch::bytes_for(threads, needed.matmul) +
      std::tuple_size_v<decltype(products_)> * ThreadScratch::bytes_for(threads, needed.products);
  for (const std::size_t part : needed.parts) {
    bytes += mapped_bytes(part);
  }
  return bytes;
}

void ExpertRunner::reserve(std::size_t rows) {
  if (rows <= reserved_rows_) {
    return;
  }
  const Sizes needed = sizes(*program_, rows);
  for (std::size_t part = 0; part < kParts; ++part) {
    parts_[part].reserve(needed.parts[part]);
  }
  scratch_.reserve(workspace_->threads.size(), needed.matmul);
  for (ThreadScratch& products : products_) {
    products.reserve(workspace_->threads.size(), needed.products);
  }
  reserved_rows_ = rows;
}

float* ExpertRunner::floats(Part part, std::size_t width, const Group& group) const {
  const Buffer& buffer = parts_[part + format_index(InputFormat::kFloat)];
  return buffer.as<float>() + group.first * width;
}

InputChunk* ExpertRunner::chunks(Part part, InputFormat format, std::size_t width,
                                 std::size_t first) const {
  return parts_[part + format_index(format)].as<InputChunk>() +
         first * divide_up(width, kChunkColumns);
}

// Leaves each row's visits in kChosen, the highest score first.
void ExpertRunner::choose(const op::Experts& op) {
  Workspace& space = *workspace_;
  space.for_each_row([&](std::size_t row, std::size_t) {
    const float* scores = space.row(op.scores, row);
    const std::span best(parts_[kChosen].as<Visit>() + row * op.used, op.used);
    for (std::size_t expert = 0; expert < op.experts(); ++expert) {
      std::size_t place = std::min(expert, op.used);
      for (; place > 0 && scores[expert] > best[place - 1].weight; --place) {
        if (place < op.used) {
          best[place] = best[place - 1];
        }
      }
      if (place < op.used) {
        best[place] = {static_cast<std::uint32_t>(expert), static_cast<std::uint32_t>(row),
                       scores[expert]};
      }
    }
    const float highest = best.front().weight;
    float total = 0;
    for (Visit& visit : best) {
      visit.weight = std::exp(visit.weight - highest);
      total += visit.weight;
    }
    for (Visit& visit : best) {
      visit.weight *= (op.scales.empty() ? 1 : op.scales[visit.expert]) / total;
    }
  });
}

// Sorts the visits by expert. A group whose `first` is 0 starts a wave.
void ExpertRunner::group(const op::Experts& op) {
  const std::span chosen(parts_[kChosen].as<Visit>(), workspace_->rows * op.used);
  const std::span grouped(parts_[kGrouped].as<Visit>(), chosen.size());
  next_place_.assign(op.experts(), 0);
  for (const Visit& visit : chosen) {
    ++next_place_[visit.expert];
  }
  groups_.clear();
  needs_.clear();
  const std::size_t most_groups = cache_ != nullptr ? cache_->most_at_once() : op.experts();
  std::size_t placed = 0;
  std::size_t in_wave = 0;
  std::size_t first_of_wave = 0;
  for (std::size_t expert = 0; expert < op.experts(); ++expert) {
    const std::size_t count = std::exchange(next_place_[expert], placed);
    if (count == 0) {
      continue;
    }
    if (in_wave + count > wave_visits(op, workspace_->rows) ||
        groups_.size() - first_of_wave == most_groups) {
      in_wave = 0;
      first_of_wave = groups_.size();
    }
    groups_.push_back({expert, grouped.subspan(placed, count), in_wave});
    needs_.push_back({expert, count});
    placed += count;
    in_wave += count;
  }
  for (const Visit& visit : chosen) {
    grouped[next_place_[visit.expert]++] = visit;
  }
}

template <class Body>
void ExpertRunner::for_each_visit(Wave wave, const Body& body) {
  // One row's visits are too little work to share among threads.
  constexpr std::size_t kRun = 16;
  const std::size_t visits = wave.back().first + wave.back().visits.size();
  workspace_->threads.for_each(divide_up(visits, kRun), [&](std::size_t task, std::size_t) {
    auto group = std::ranges::upper_bound(wave, task * kRun, {}, &Group::first) - 1;
    for (std::size_t place = task * kRun; place < std::min(visits, (task + 1) * kRun); ++place) {
      if (place == group->first + group->visits.size()) {
        ++group;
      }
      body(*group, place - group->first);
    }
  });
}

void ExpertRunner::round_input(Value input, InputFormat format) {
  if (format == InputFormat::kFloat) {
    return;
  }
  Workspace& space = *workspace_;
  const std::size_t width = space.width(input);
  space.for_each_row([&](std::size_t row, std::size_t) {
    space.kernels.rows.quantize(space.row(input, row), width, format,
                                chunks(kRounded, format, width, row), 1);
  });
}

void ExpertRunner::gather(Value input, InputFormat format, Wave wave) {
  const std::size_t width = workspace_->width(input);
  for_each_visit(wave, [&](const Group& group, std::size_t index) {
    const std::size_t row = group.visits[index].row;
    if (format == InputFormat::kFloat) {
      std::copy_n(workspace_->row(input, row), width,
                  floats(kInputs, width, group) + index * width);
      return;
    }
    const InputChunk* from = chunks(kRounded, format, width, row);
    InputChunk* to = chunks(kInputs, format, width, group.first) + index;
    for (std::size_t chunk = 0; chunk < divide_up(width, kChunkColumns); ++chunk) {
      to[chunk * group.visits.size()] = from[chunk];
    }
  });
}

float* ExpertRunner::multiply(Role role, std::size_t tile, Part operand, const Group& group,
                              std::size_t thread, std::size_t output) {
  const Matrix& matrix = *matrices_[role];
  const std::size_t columns = matrix.tensor->columns();
  auto* products = products_[output].of<float>(thread);
  matrix.kernel->multiply({
      .type = matrix.tensor->type,
      .weights = group.weights[role] + matrix.offset(tile, 0),
      .rows = matrix.tile_rows(tile),
      .columns = columns,
      .tokens = group.visits.size(),
      .floats = floats(operand, columns, group),
      .chunks = chunks(operand, matrix.kernel->input, columns, group.first),
      .output = products,
      .scratch = scratch_.of<std::byte>(thread),
  });
  return products;
}

void ExpertRunner::find_resident(const op::Experts& op) {
  const auto tensors = expert_tensors(op);
  for (const Role role : {kGate, kUp, kDown}) {
    matrices_[role] = &weights_[tensors[role]];
    for (Group& group : groups_) {
      group.weights[role] = matrices_[role]->tile_data(0, group.expert);
    }
  }
}

void ExpertRunner::compute_hidden(const op::Experts& op, Wave wave) {
  const std::size_t width = op.hidden_width();
  const std::size_t first_up_row = op.up != nullptr ? 0 : width;
  const std::size_t tiles = divide_up(width, kTileRows);
  const RowKernels::Gate gate_by = workspace_->kernels.rows.gate_by(op.activation);
  workspace_->threads.for_each(wave.size() * tiles, [&](std::size_t task, std::size_t thread) {
    const Group& group = wave[task / tiles];
    const std::size_t first = task % tiles * kTileRows;
    const std::size_t end = std::min(first + kTileRows, width);
    const float* gates = multiply(kGate, task % tiles, kInputs, group, thread, 0);
    // In a fused matrix, the same channels of `up` may lie across two tiles.
    for (std::size_t channel = first; channel < end;) {
      const std::size_t row = first_up_row + channel;
      const std::size_t count = std::min(end - channel, kTileRows - row % kTileRows);
      const float* values = multiply(kUp, row / kTileRows, kInputs, group, thread, 1);
      for (std::size_t index = 0; index < group.visits.size(); ++index) {
        gate_by(values + index * kTileRows + row % kTileRows,
                gates + index * kTileRows + channel - first, count,
                floats(kHidden, width, group) + index * width + channel);
      }
      channel += count;
    }
  });
}

// Each expert's hidden rows are its own, so their order changes no bits.
void ExpertRunner::compute_hidden_on_arrival(const op::Experts& op, std::span<Group> wave,
                                             ExpertCache::Loan& loan) {
  const auto first = static_cast<std::size_t>(wave.data() - groups_.data());
  loan.advance_to(first);
  awaited_.clear();
  for (std::size_t place = first; place < first + wave.size(); ++place) {
    awaited_.push_back(place);
    for (const Role role : {kGate, kUp, kDown}) {
      groups_[place].weights[role] = loan.address(place) + loan.layout().offsets[role];
    }
  }
  while (!awaited_.empty()) {
    arrived_.clear();
    std::size_t missing = 0;
    for (const std::size_t place : awaited_) {
      if (loan.has_arrived(place)) {
        arrived_.push_back(groups_[place]);
      } else {
        awaited_[missing++] = place;
      }
    }
    awaited_.resize(missing);
    if (arrived_.empty()) {
      loan.await(awaited_.front());
    } else {
      compute_hidden(op, arrived_);
    }
  }
}

void ExpertRunner::round_hidden(std::size_t width, InputFormat format, Wave wave) {
  if (format == InputFormat::kFloat) {
    return;
  }
  for_each_visit(wave, [&](const Group& group, std::size_t index) {
    workspace_->kernels.rows.quantize(floats(kHidden, width, group) + index * width, width, format,
                                      chunks(kHidden, format, width, group.first) + index,
                                      group.visits.size());
  });
}

// A task owns some output channels of every row, so no two add to the same place.
void ExpertRunner::add_results(const op::Experts& op, Wave wave) {
  Workspace& space = *workspace_;
  const Matrix& down = *matrices_[kDown];
  space.threads.for_each(down.tiles(), [&](std::size_t tile, std::size_t thread) {
    for (const Group& group : wave) {
      const float* products = multiply(kDown, tile, kHidden, group, thread, 0);
      for (const Visit& visit : group.visits) {
        space.kernels.rows.add_scaled(products, visit.weight, down.tile_rows(tile),
                                      space.row(op.output, visit.row) + tile * kTileRows);
        products += kTileRows;
      }
    }
  });
}

void ExpertRunner::run(const op::Experts& op) {
  Workspace& space = *workspace_;
  choose(op);
  group(op);
  std::optional<ExpertCache::Loan> loan;
  if (cache_ != nullptr) {
    const auto& shapes = loan.emplace(*cache_, op, needs_, space.rows).layout().matrices;
    matrices_ = {&shapes[kGate], &shapes[kUp], &shapes[kDown]};
  } else {
    find_resident(op);
  }
  const std::array both = {matrices_[kGate]->kernel->input, matrices_[kUp]->kernel->input};
  const std::span formats(both.data(), both[0] == both[1] ? 1 : 2);
  for (const InputFormat format : formats) {
    round_input(op.input, format);
  }
  if (!op.accumulate) {
    std::fill_n(space.row(op.output, 0), space.rows * space.width(op.output), 0.0F);
  }
  for (auto first = groups_.begin(); first != groups_.end();) {
    const auto end = std::ranges::find(first + 1, groups_.end(), 0, &Group::first);
    const std::span<Group> wave(first, end);
    for (const InputFormat format : formats) {
      gather(op.input, format, wave);
    }
    if (loan) {
      compute_hidden_on_arrival(op, wave, *loan);
    } else {
      compute_hidden(op, wave);
    }
    round_hidden(op.hidden_width(), matrices_[kDown]->kernel->input, wave);
    add_results(op, wave);
    first = end;
  }
}

}  // namespace cairn
