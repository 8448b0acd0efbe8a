#include "cpu/expert_reader.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

// Half of them wait for the disk while the others repack.
std::size_t reader_count(std::size_t compute_threads) {
  return std::clamp<std::size_t>(2 * compute_threads, 4, 16);
}

std::size_t reader_staging_bytes(std::span<const ExpertLayout> layouts) {
  std::size_t bytes = 0;
  for (const ExpertLayout& layout : layouts) {
    for (const ExpertLayout::Piece& piece : layout.pieces) {
      bytes = std::max(bytes, layout.source(piece, 0).size());
    }
  }
  return DirectFile::staging_bytes(bytes);
}

}  // namespace

ExpertReader::ExpertReader(std::span<const ExpertLayout> layouts, std::size_t compute_threads)
    : staging_(reader_count(compute_threads)) {
  for (const Tensor* tensor : tensors_in(layouts)) {
    ensure(tensor->file != nullptr, "experts come from a file");
    files_.try_emplace(tensor->file, *tensor->file);
  }
  for (const ExpertLayout& layout : layouts) {
    queue_.reserve(layout.experts);
  }
  try {
    for (Buffer& staging : staging_) {
      staging.reserve(reader_staging_bytes(layouts));
      threads_.emplace_back(
          [this, &staging](const std::stop_token& stop) { serve(stop, staging); });
    }
  } catch (const std::system_error& error) {
    fail(ErrorCode::kOutOfMemory, "cannot start {} threads to read experts ({})", staging_.size(),
         error.what());
  }
}

std::size_t ExpertReader::scratch_bytes(std::span<const ExpertLayout> layouts,
                                        std::size_t compute_threads) {
  return reader_count(compute_threads) * mapped_bytes(reader_staging_bytes(layouts));
}

bool ExpertReader::reads_directly() const {
  return std::ranges::all_of(
      files_, [](const auto& file) { return file.second.method() == DirectFile::Method::kDirect; });
}

void ExpertReader::start(Load& load) {
  {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(&load);
  }
  for (std::size_t piece = 0; piece < load.layout->pieces.size(); ++piece) {
    has_work_.notify_one();
  }
}

bool ExpertReader::has_arrived(const Load& load) const {
  const std::scoped_lock lock(mutex_);
  return load.is_whole();
}

void ExpertReader::await(const Load& load) {
  std::unique_lock lock(mutex_);
  has_progress_.wait(lock, [&] { return load.is_whole() || load.failure; });
  if (load.failure) {
    std::rethrow_exception(load.failure);
  }
}

void ExpertReader::finish() noexcept {
  std::unique_lock lock(mutex_);
  queue_.clear();
  next_ = 0;
  has_progress_.wait(lock, [&] { return running_ == 0; });
}

void ExpertReader::read(const Load& load, const ExpertLayout::Piece& piece,
                        const Buffer& staging) const {
  const ExpertLayout& layout = *load.layout;
  const Matrix& matrix = layout.matrices[piece.matrix];
  const Tensor& tensor = *matrix.tensor;
  const std::byte* rows = files_.at(tensor.file).read(layout.source(piece, load.expert), staging);
  for (std::size_t done = 0; done < piece.rows; done += kTileRows) {
    const std::size_t tile = piece.first_tile + done / kTileRows;
    matrix.write_tile(rows + done * tensor.row_bytes(), tile,
                      load.destination + layout.offsets[piece.matrix] + matrix.offset(tile, 0));
  }
}

void ExpertReader::serve(const std::stop_token& stop, const Buffer& staging) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return next_ < queue_.size(); })) {
    Load& load = *queue_[next_];
    const ExpertLayout::Piece& piece = load.layout->pieces[load.started_pieces++];
    next_ += load.started_pieces == load.layout->pieces.size() ? 1 : 0;
    if (running_++ == 0) {
      busy_since_ = Clock::now();
    }
    lock.unlock();
    std::exception_ptr failure;
    try {
      read(load, piece, staging);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    lock.lock();
    if (!failure) {
      ++load.read_pieces;
      read_bytes_ += load.layout->source(piece, load.expert).size();
    } else if (!load.failure) {
      load.failure = std::exchange(failure, nullptr);
    }
    if (--running_ == 0) {
      busy_ += Clock::now() - busy_since_;
    }
    if (running_ == 0 || load.is_whole() || load.failure) {
      has_progress_.notify_one();
    }
  }
}

}  // namespace cairn
