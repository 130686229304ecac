#include "kvstore/across_ranks.h"

#include <algorithm>
#include <memory>
#include <type_traits>
#include <utility>

#include "ndarray/transfer.h"

namespace plait::kvstore {
namespace {

// Below this, a message's time goes more to latency than to moving it.
constexpr int64_t kBucketBytes = int64_t{1} << 20;

/// The type in which ranks add up elements of type `T`.
template <typename T>
using Wire = std::conditional_t<std::is_integral_v<T>, int64_t, Widened<T>>;

DType WireOf(DType dtype) {
  if (Contains(kFloats, dtype)) return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  return DType::kInt64;
}

/// One key's part of a bucket, on the host.
struct Sum {
  Terms terms;
  NDArray total;
};

NDArray OnHost(const NDArray& array) {
  if (array.device().is_host()) return array;
  NDArray pinned = NDArray::Empty(array.shape(), array.dtype(), kStaging);
  Transfer(array, pinned);
  return pinned;
}

/// Adds up the terms at `to`, and returns the end of that.
template <typename T>
Wire<T>* Pack(const Terms& terms, Wire<T>* to) {
  const int64_t count = terms[0].tensor().size();
  std::transform(terms[0].tensor().data<T>(), terms[0].tensor().data<T>() + count, to,
                 [](T x) { return Convert<Wire<T>>(x); });
  for (size_t i = 1; i < terms.size(); ++i) {
    std::transform(to, to + count, terms[i].tensor().data<T>(), to,
                   [](Wire<T> sum, T x) { return sum + Convert<Wire<T>>(x); });
  }
  return to + count;
}

template <typename T>
const Wire<T>* Unpack(const Wire<T>* from, const Tensor& total) {
  const Wire<T>* end = from + total.size();
  std::transform(from, end, total.data<T>(), [](Wire<T> x) { return Convert<T>(x); });
  return end;
}

void AddUp(Communicator& ranks, const std::vector<Sum>& bucket) {
  const Tensor first = bucket[0].total.tensor();
  const DType wire = WireOf(first.dtype);
  if (bucket.size() == 1 && bucket[0].terms.size() == 1 && wire == first.dtype) {
    return ranks.Sum(bucket[0].terms[0].tensor().address, first.address, first.size(), wire);
  }
  int64_t count = 0;
  for (const Sum& sum : bucket) count += sum.total.tensor().size();
  const NDArray messages = NDArray::Empty({2, count}, wire);
  Dispatch<kAllTypes>(first.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    Wire<T>* const sent = messages.tensor().data<Wire<T>>();
    Wire<T>* const received = sent + count;
    Wire<T>* to = sent;
    for (const Sum& sum : bucket) to = Pack<T>(sum.terms, to);
    ranks.Sum(sent, received, count, wire);
    const Wire<T>* from = received;
    for (const Sum& sum : bucket) from = Unpack<T>(from, sum.total.tensor());
  });
}

std::string Describe(const char* verb, const std::string& key, const NDArray& array) {
  return StrCat(verb, " the key ", key, " with shape ", array.shape(), " of ", array.dtype());
}

}  // namespace

std::vector<NDArray> SumAcrossRanks(Job& job, const std::vector<std::string>& keys,
                                    const std::vector<Terms>& sums) {
  PLAIT_CHECK(keys.size() == sums.size(), "each sum needs a key");
  std::for_each(sums.begin(), sums.end(), CheckTerms);
  std::vector<NDArray> totals(sums.size());
  for (const Bucket& places : FillBuckets(sums, kBucketBytes)) {
    Exchange exchange{"all-reduce", "", {}, {}, {}, 0, nullptr};
    std::vector<Sum> bucket;
    for (const size_t place : places) {
      const NDArray& like = sums[place][0];
      const Device home{like.device().is_host() ? Device::kCpu : Device::kCpuPinned, 0};
      totals[place] = NDArray::Empty(like.shape(), like.dtype(), home);
      Sum& sum = bucket.emplace_back(Sum{{}, totals[place]});
      for (const NDArray& term : sums[place]) {
        exchange.reads.push_back(sum.terms.emplace_back(OnHost(term)).var());
      }
      exchange.writes.push_back(sum.total.var());
      exchange.bytes += like.nbytes();
      exchange.deeds.push_back(Describe("pushes", keys[place], like));
      exchange.label += (exchange.label.empty() ? "" : ", ") + keys[place];
    }
    exchange.run = [bucket = std::move(bucket)](Communicator& ranks) { AddUp(ranks, bucket); };
    job.Push(std::move(exchange));
  }
  return totals;
}

void BroadcastAcrossRanks(Job& job, const std::string& key, const NDArray& array) {
  PLAIT_CHECK(array.device().is_host(), "cannot broadcast into an array on ", array.device());
  const auto run = [array](Communicator& ranks) {
    ranks.Broadcast(array.tensor().bytes(), array.nbytes());
  };
  const Var var = array.var();
  job.Push({"broadcast", key, {Describe("initializes", key, array)}, {var}, {var}, 0, run});
}

NDArray JoinAcrossRanks(Job& job, const std::string& key, const NDArray& array) {
  const NDArray own = OnHost(array);
  NDArray joined = NDArray::Deferred(own.dtype());
  const auto run = [own, joined](Communicator& ranks) {
    const std::vector<std::string> parts =
        ranks.Gather({static_cast<const char*>(own.tensor().address), size_t(own.nbytes())});
    int64_t bytes = 0;
    for (const std::string& part : parts) bytes += static_cast<int64_t>(part.size());
    auto* to = static_cast<char*>(joined.Materialize({bytes / SizeOf(own.dtype())}));
    for (const std::string& part : parts) to = std::copy(part.begin(), part.end(), to);
  };
  const std::string deed = StrCat("pushes some rows of the key ", key);
  job.Push({"all-gather", key, {deed}, {own.var()}, {joined.var()}, 0, run});
  return joined;
}

}  // namespace plait::kvstore
