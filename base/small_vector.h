#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace plait {

/// A vector that holds its first `kInline` items without allocating.
template <typename T, size_t kInline>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `{}` must not zero the buffer.
  explicit SmallVector(size_t size, const T& value = T()) { resize(size, value); }
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  template <typename Iterator, typename = std::enable_if_t<!std::is_integral_v<Iterator>>>
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { TakeFrom(other); }
  ~SmallVector() {
    std::destroy(begin(), end());
    if (!is_inline()) std::allocator<T>().deallocate(data_, capacity_);
  }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      Reset();
      TakeFrom(other);
    }
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void reserve(size_t capacity) {
    if (capacity > capacity_) Grow(capacity);
  }
  void push_back(T item) { emplace_back(std::move(item)); }
  /// Builds the item in place. `args` must not refer to this vector's items.
  template <typename... Args>
  void emplace_back(Args&&... args) {
    const uint32_t size = size_;
    reserve(size + 1);
    new (data_ + size) T(std::forward<Args>(args)...);
    size_ = size + 1;
  }
  void pop_back() { data_[--size_].~T(); }
  template <typename Iterator>
  void append(Iterator first, Iterator last) {
    const size_t size = size_ + std::distance(first, last);
    reserve(size);
    for (T* to = end(); first != last; ++first) new (to++) T(*first);
    size_ = size;
  }
  void resize(size_t size, const T& value = T()) {
    while (size_ > size) pop_back();
    while (size_ < size) push_back(value);
  }
  void clear() {
    std::destroy(begin(), end());
    size_ = 0;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend bool operator!=(const SmallVector& a, const SmallVector& b) { return !(a == b); }

 private:
  T* buffer() { return reinterpret_cast<T*>(buffer_); }
  bool is_inline() const { return capacity_ == kInline; }

  [[gnu::noinline]] void Grow(size_t wanted) {
    const size_t size = size_;
    const size_t capacity = std::max(wanted, size_t{2} * capacity_);
    T* grown = std::allocator<T>().allocate(capacity);
    std::uninitialized_move(begin(), end(), grown);
    Reset();
    data_ = grown;
    size_ = size;
    capacity_ = capacity;
  }

  void Reset() {
    this->~SmallVector();
    new (this) SmallVector();
  }

  void TakeFrom(SmallVector& other) {
    if (other.is_inline()) {
      append(std::make_move_iterator(other.begin()), std::make_move_iterator(other.end()));
      other.clear();
    } else {
      data_ = std::exchange(other.data_, other.buffer());
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, kInline);
    }
  }

  T* data_ = buffer();
  uint32_t size_ = 0;
  uint32_t capacity_ = kInline;
  alignas(T) std::byte buffer_[sizeof(T[kInline])];
};

}  // namespace plait
