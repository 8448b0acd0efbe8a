#include "quality/base_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(Token) == 4);

using Magic = std::array<char, 8>;
constexpr Magic kMagic = {'_', 'l', 'o', 'g', 'i', 't', 's', '_'};
// A row resolves this many nats below its likeliest token; divergence ignores log-probabilities
// below minus this.
constexpr float kDepth = 16;
constexpr float kHighestCode = 65535;
constexpr const char* kRemedy = "write it again with --kl-divergence-base and no --kl-divergence";

struct Header {
  Magic magic = {};
  std::int32_t context = 0;
  std::int32_t vocabulary_size = 0;
  std::int32_t chunks = 0;
};

// A row starts with its step and its floor.
using RowHeader = std::array<float, 2>;
constexpr std::size_t kRowHeaderWords = sizeof(RowHeader) / sizeof(std::uint16_t);

std::size_t row_bytes(std::size_t vocabulary_size) {
  return base_row_words(vocabulary_size) * sizeof(std::uint16_t);
}

std::size_t bytes_per_chunk(std::size_t context, std::size_t vocabulary_size) {
  const std::size_t rows = Corpus{context, {}}.scored_per_chunk();
  return context * sizeof(Token) + rows * row_bytes(vocabulary_size);
}

// One forgotten flag makes a path an output, so only a base file or an empty one is replaced.
std::filesystem::path replaceable(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    return path;
  }
  if (std::filesystem::is_regular_file(path, ignored)) {
    Magic magic = {};
    std::ifstream(path, std::ios::binary).read(magic.data(), magic.size());
    if (magic == kMagic || std::filesystem::is_empty(path, ignored)) {
      return path;
    }
  }
  fail(ErrorCode::kIo, "{} exists and is not a base file; remove it or choose another path",
       path.string());
}

}  // namespace

std::size_t base_row_words(std::size_t vocabulary_size) {
  return kRowHeaderWords + round_up(vocabulary_size, 2);
}

void encode_base_row(std::span<const float> logits, const LogitRange& range,
                     std::span<std::uint16_t> row) {
  const float floor = std::max(range.lowest, range.highest - kDepth);
  const float step = (range.highest - floor) / kHighestCode;
  const RowHeader header = {step, static_cast<float>(floor - range.log_sum_exp)};
  std::memcpy(row.data(), header.data(), sizeof(header));
  row.back() = 0;
  round_logits(logits, floor, step > 0 ? 1 / step : 0, &row[kRowHeaderWords]);
}

void require_base_room(const std::filesystem::path& path, std::size_t context, std::size_t chunks,
                       std::size_t vocabulary_size) {
  const std::size_t needed = sizeof(Header) + chunks * bytes_per_chunk(context, vocabulary_size);
  std::error_code unknown;
  const auto space = std::filesystem::space(std::filesystem::absolute(path).parent_path(), unknown);
  if (!unknown && space.capacity > 0 && space.available < needed) {
    fail(ErrorCode::kIo,
         "the base file needs {} MiB, and the disk of {} has {} MiB free; lower --chunks or choose "
         "another disk",
         divide_up(needed, kMiB), path.string(), space.available / kMiB);
  }
}

BaseWriter::BaseWriter(const std::filesystem::path& path, const Corpus& corpus,
                       std::size_t vocabulary_size)
    : file_(replaceable(path)) {
  require_base_room(path, corpus.context, corpus.chunks(), vocabulary_size);
  const Header header = {kMagic, static_cast<std::int32_t>(corpus.context),
                         static_cast<std::int32_t>(vocabulary_size),
                         static_cast<std::int32_t>(corpus.chunks())};
  file_.write(std::as_bytes(std::span(&header, 1)));
  file_.write(std::as_bytes(std::span(corpus.tokens)));
}

BaseReader::BaseReader(std::filesystem::path path, std::size_t vocabulary_size)
    : file_(std::move(path)), vocabulary_size_(vocabulary_size) {
  const std::string name = file_.path().string();
  const auto bytes = file_.bytes();
  Header header;
  file_.copy(bytes.first(std::min(bytes.size(), sizeof(header))),
             reinterpret_cast<std::byte*>(&header));
  if (header.magic != kMagic) {
    fail(ErrorCode::kInvalidArgument,
         "{} is not a base file; write one with --kl-divergence-base and no --kl-divergence", name);
  }
  if (std::cmp_less(header.context, Corpus::kShortestContext) || header.chunks < 1) {
    fail(ErrorCode::kInvalidArgument, "{} has a damaged header; {}", name, kRemedy);
  }
  if (std::cmp_not_equal(header.vocabulary_size, vocabulary_size)) {
    fail(ErrorCode::kInvalidArgument,
         "{} is for a vocabulary of {} tokens, and this model's has {}; use this model's base file",
         name, header.vocabulary_size, vocabulary_size);
  }
  corpus_.context = static_cast<std::size_t>(header.context);
  const auto chunks = static_cast<std::size_t>(header.chunks);
  const std::size_t chunk_bytes = bytes_per_chunk(corpus_.context, vocabulary_size);
  const std::size_t body = bytes.size() - std::min(bytes.size(), sizeof(header));
  if (body / chunk_bytes < chunks) {
    fail(ErrorCode::kInvalidArgument, "{} is truncated: {} bytes cannot hold its {} chunks; {}",
         name, bytes.size(), chunks, kRemedy);
  }
  if (body != chunks * chunk_bytes) {
    fail(ErrorCode::kInvalidArgument, "{} is damaged: it is longer than its {} chunks; {}", name,
         chunks, kRemedy);
  }
  corpus_.tokens.resize(chunks * corpus_.context);
  const auto tokens = std::as_writable_bytes(std::span(corpus_.tokens));
  file_.copy(bytes.subspan(sizeof(header), tokens.size()), tokens.data());
  for (const Token token : corpus_.tokens) {
    if (token < 0 || token >= header.vocabulary_size) {
      fail(ErrorCode::kInvalidArgument, "{} is damaged: token {} is outside its vocabulary; {}",
           name, token, kRemedy);
    }
  }
  check_chunk_ends();
}

// Reading every row beforehand could take minutes, but a lost stretch shows in a sample of them.
void BaseReader::check_chunk_ends() const {
  std::vector<std::uint16_t> scratch(base_row_words(vocabulary_size_));
  const std::vector<float> logits(vocabulary_size_);
  for (std::size_t chunk = 1; chunk <= corpus_.chunks(); ++chunk) {
    const std::size_t index = chunk * corpus_.scored_per_chunk() - 1;
    check_mass(index, sum_divergence(read_row(index, scratch), -kDepth, logits.data(), 0).mass);
  }
}

CodedLogprobs BaseReader::read_row(std::size_t index, std::span<std::uint16_t> scratch) const {
  const std::size_t first_row = sizeof(Header) + corpus_.tokens.size() * sizeof(Token);
  const std::size_t size = row_bytes(vocabulary_size_);
  file_.copy(file_.bytes().subspan(first_row + index * size, size),
             std::as_writable_bytes(scratch).data());
  RowHeader header;
  std::memcpy(header.data(), scratch.data(), sizeof(header));
  const auto [step, floor] = header;
  // Wide bounds, which only keep every log-probability and its exponential finite.
  if (!(step >= 0 && step * kHighestCode <= 2 * kDepth && floor >= -4 * kDepth && floor <= 1)) {
    reject_row(index);
  }
  return {step, floor, scratch.subspan(kRowHeaderWords, vocabulary_size_)};
}

// The format has no checksum, but a row's probabilities add up to 1, less those too small to count.
void BaseReader::check_mass(std::size_t index, double mass) const {
  constexpr double kRounding = 0.002;
  const double uncounted = static_cast<double>(vocabulary_size_) * std::exp(-kDepth);
  if (!(mass < 1 + kRounding && mass > 1 - kRounding - uncounted)) {
    reject_row(index);
  }
}

void BaseReader::reject_row(std::size_t index) const {
  fail(ErrorCode::kInvalidArgument,
       "{} is damaged: probabilities in chunk {} do not add up to 1; {}", file_.path().string(),
       index / corpus_.scored_per_chunk() + 1, kRemedy);
}

BaseComparison BaseReader::compare(std::size_t index, std::span<const float> logits,
                                   const LogitRange& range, Token truth,
                                   std::span<std::uint16_t> scratch) const {
  const CodedLogprobs base = read_row(index, scratch);
  const DivergenceSums sums =
      sum_divergence(base, -kDepth, logits.data(), static_cast<float>(range.log_sum_exp));
  check_mass(index, sums.mass);
  const auto top = std::ranges::find(base.codes, sums.highest_code) - base.codes.begin();
  const double true_code = base.codes[static_cast<std::size_t>(truth)];
  return {-(base.step * true_code + base.floor), sums.divergence,
          logits[static_cast<std::size_t>(top)] == range.highest};
}

}  // namespace cairn
