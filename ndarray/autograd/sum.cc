#include "ndarray/autograd/sum.h"

#include <utility>

#include "operator/lasting.h"

namespace plait::autograd {
namespace {

const OperationPtr& Addition() {
  static const OperationPtr& add = LastingOperation("elemwise_add");
  return add;
}

}  // namespace

void AddTo(Tracked& total, const Tracked& term) { Invoke(Addition(), {&total, &term}, {&total}); }

void Sum::SendTo(const NDArray& buffer, Req request) {
  total_ = Tracked(buffer);
  state_ = request == Req::kAdd ? kOwned : kUnwritten;
}

RowGradient Sum::ByRows(const NDArray& like) {
  if (state_ != kNothing) HoldBack(GradientTerm::Of(total_.array()));
  return SumTerms(like, held_back_);
}

void Sum::Add(Tracked term, bool is_shared) {
  const Shape& shape = slot_->shape();
  if (term.array().shape() != shape) term = term.View(term.array().Reshaped(shape));
  if (state_ == kUnwritten) {
    state_ = kOwned;
    return Copy(term, total_);
  }
  if (term.array().dtype() != slot_->dtype || term.array().device() != slot_->device) {
    term = CopyTo(term, slot_->dtype, slot_->device);
    is_shared = false;
  }
  if (state_ == kOwned) return AddTo(total_, term);
  total_ =
      state_ == kNothing ? std::move(term) : std::move(Invoke(Addition(), {&total_, &term})[0]);
  state_ = state_ == kNothing && is_shared ? kBorrowed : kOwned;
}

std::optional<Sum::Room> Sum::Offer(const Shape& shape, DType dtype, Device device,
                                    Span<const NDArray> other_outputs) {
  if (state_ == kBorrowed || shape.size() != slot_->shape().size() || dtype != slot_->dtype ||
      device != slot_->device) {
    return std::nullopt;
  }
  if (state_ == kNothing) total_ = Tracked(NDArray::Empty(slot_->shape(), dtype, device));
  const NDArray& array = total_.array();
  for (const NDArray& other : other_outputs) {
    if (other && other.var() == array.var()) return std::nullopt;
  }
  const Req request = std::exchange(state_, kOwned) == kOwned ? Req::kAdd : Req::kWrite;
  return Room{array.shape() == shape ? array : array.Reshaped(shape), request};
}

const Tracked& Sum::Total() { return state_ == kBorrowed ? total_ : Own(); }

Tracked& Sum::Own() {
  if (state_ == kBorrowed) total_ = CopyTo(total_, slot_->dtype, slot_->device);
  if (state_ == kNothing) {
    total_ = Tracked(NDArray::Empty(slot_->shape(), slot_->dtype, slot_->device));
  }
  if (state_ == kNothing || state_ == kUnwritten) Fill(total_, 0);
  state_ = kOwned;
  return total_;
}

}  // namespace plait::autograd
