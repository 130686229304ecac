#include "kvstore/buckets.h"

#include <algorithm>
#include <map>
#include <utility>

namespace plait::kvstore {

void CheckTerms(const Terms& terms) {
  PLAIT_CHECK(!terms.empty(), "a sum needs at least one array");
  for (const NDArray& term : terms) {
    PLAIT_CHECK(term.shape() == terms[0].shape() && term.dtype() == terms[0].dtype(),
                "the arrays of a key must have one shape and dtype, got ", terms[0].shape(), " of ",
                terms[0].dtype(), " and ", term.shape(), " of ", term.dtype());
  }
}

std::vector<Bucket> FillBuckets(const std::vector<Terms>& sums, int64_t least_bytes) {
  struct Filling {
    Bucket bucket;
    int64_t bytes = 0;
  };
  std::vector<Bucket> buckets;
  std::map<DType, Filling> fillings;
  for (size_t place = 0; place < sums.size(); ++place) {
    const NDArray& term = sums[place][0];
    if (term.nbytes() >= least_bytes) {
      buckets.push_back({place});
      continue;
    }
    Filling& filling = fillings[term.dtype()];
    filling.bucket.push_back(place);
    filling.bytes += term.nbytes();
    if (filling.bytes >= least_bytes) buckets.push_back(std::exchange(filling, {}).bucket);
  }
  for (auto& [dtype, rest] : fillings) {
    if (!rest.bucket.empty()) buckets.push_back(std::move(rest.bucket));
  }
  std::sort(buckets.begin(), buckets.end(), [](auto& a, auto& b) { return a.back() < b.back(); });
  return buckets;
}

}  // namespace plait::kvstore
