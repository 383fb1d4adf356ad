#ifndef WEFT_BASE_QUEUE_H_
#define WEFT_BASE_QUEUE_H_

#include <cstddef>
#include <utility>
#include <vector>

namespace weft::base {

// A FIFO of plain values in one array. Unlike std::deque it stops allocating once it has reached
// its working size. Push invalidates references.
template <typename T>
class Queue {
 public:
  bool empty() const { return head_ == tail_; }
  size_t size() const { return tail_ - head_; }
  T& operator[](size_t index) { return items_[(head_ + index) & mask_]; }
  const T& operator[](size_t index) const { return items_[(head_ + index) & mask_]; }
  T& front() { return (*this)[0]; }
  const T& front() const { return (*this)[0]; }
  T& back() { return (*this)[size() - 1]; }

  T& Push(T item) {
    if (size() == items_.size()) Grow();
    return items_[tail_++ & mask_] = std::move(item);
  }
  void Pop() { ++head_; }
  // Uses up a number. Only while it is empty.
  void Skip() { head_ = ++tail_; }

  // Items are numbered from 0 in the order pushed, and keep their numbers.
  size_t first_number() const { return head_; }
  size_t next_number() const { return tail_; }
  T& Numbered(size_t number) { return items_[number & mask_]; }
  const T& Numbered(size_t number) const { return items_[number & mask_]; }

 private:
  void Grow() {
    std::vector<T> items(items_.empty() ? 4 : 2 * items_.size());
    const size_t mask = items.size() - 1;
    for (size_t i = head_; i != tail_; ++i) items[i & mask] = std::move(items_[i & mask_]);
    items_ = std::move(items);
    mask_ = mask;
  }

  std::vector<T> items_;
  size_t mask_ = 0;
  size_t head_ = 0;
  size_t tail_ = 0;
};

}  // namespace weft::base

#endif  // WEFT_BASE_QUEUE_H_
