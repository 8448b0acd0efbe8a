#pragma once

#include <cstddef>
#include <utility>

namespace cairn {

// Owns zeroed, page-aligned memory that comes straight from the system and goes straight back.
// Memory becomes resident only when touched. Large buffers use huge pages where allowed.
class Buffer {
 public:
  Buffer() = default;
  // Throws kOutOfMemory.
  explicit Buffer(std::size_t bytes);
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Buffer();

  // Makes room for `bytes`. Growing loses the contents.
  void reserve(std::size_t bytes) {
    if (bytes > size_) {
      *this = Buffer(bytes);
    }
  }

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

// What a Buffer of `bytes` takes from the system.
std::size_t mapped_bytes(std::size_t bytes);

}  // namespace cairn
