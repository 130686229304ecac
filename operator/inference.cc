#include "operator/inference.h"

#include "operator/operation.h"

namespace plait {
namespace {

const char* Noun(const Shape&) { return "shape"; }
const char* Noun(DType) { return "dtype"; }

}  // namespace

template <typename Fact>
void Inference<Fact>::SetIn(int index, const Fact& fact) {
  PLAIT_CHECK(Merge(in_[index], fact), "input '", operation_.InputName(index), "' must have ",
              Noun(fact), " ", fact, ", got ", in_[index]);
}

template <typename Fact>
void Inference<Fact>::SetOut(int index, const Fact& fact) {
  PLAIT_CHECK(Merge(out_[index], fact), "'", operation_.OutputName(index), "' comes out with ",
              Noun(fact), " ", fact, ", but ", out_[index], " is expected of it");
}

template <typename Fact>
void Inference<Fact>::TieAll() {
  if (in_.empty()) return;
  for (int i = 1; i < num_inputs(); ++i) {
    SetIn(i, in_[0]);
    SetIn(0, in_[i]);
  }
  for (int i = 0; i < num_outputs(); ++i) Tie(0, i);
  for (int i = 1; i < num_inputs(); ++i) SetIn(i, in_[0]);
}

template class Inference<Shape>;
template class Inference<DType>;

}  // namespace plait
