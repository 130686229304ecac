#include "io/text/batches.h"

#include <algorithm>
#include <utility>

namespace plait::io {
namespace {

__extension__ using Wide = __int128;

int64_t StartOfPart(const Table& table, int64_t index, int64_t parts) {
  return static_cast<int64_t>(Wide{table.size()} * index / parts);
}

}  // namespace

class TextBatches::Job final : public BatchJob {
 public:
  Job(const TextBatches& owner, int64_t number)
      : first_(owner.first_),
        size_(owner.size_),
        start_(owner.StartOf(number)),
        count_(owner.batching_.batch_size) {
    for (const auto& table : owner.tables_) {
      const Share& share =
          shares_.emplace_back(Share{table, table->format().NewArrays(count_), {}});
      arrays.insert(arrays.end(), share.arrays.begin(), share.arrays.end());
    }
  }

  void Read() override {
    for (Share& share : shares_) {
      for (int64_t left = count_, start = start_; left > 0; start = 0) {
        const int64_t count = std::min(left, size_ - start);
        share.table->Read(first_ + start, count, share.excerpt);
        left -= count;
      }
    }
  }

  void Fill() override {
    for (const Share& share : shares_)
      share.table->format().Parse(share.excerpt.rows, share.arrays);
  }

 private:
  /// What one table gives to the batch.
  struct Share {
    std::shared_ptr<Table> table;
    std::vector<NDArray> arrays;
    Excerpt excerpt;
  };

  const int64_t first_;
  const int64_t size_;
  const int64_t start_;
  const int64_t count_;
  std::vector<Share> shares_;
};

TextBatches::TextBatches(Tables tables, const TextBatching& batching)
    : tables_(std::move(tables)),
      batching_(batching),
      first_(StartOfPart(*tables_[0], batching.part_index, batching.num_parts)),
      size_(StartOfPart(*tables_[0], batching.part_index + 1, batching.num_parts) - first_),
      ahead_(batching.depth,
             [this](int64_t number) { return std::make_shared<Job>(*this, number); }) {
  const Table& data = *tables_[0];
  for (const auto& table : tables_) {
    if (table->size() == data.size()) continue;
    const auto [shorter, longer] =
        table->size() < data.size() ? std::pair(table, tables_[0]) : std::pair(tables_[0], table);
    Excerpt extra;
    longer->Read(shorter->size(), 1, extra);
    extra.rows[0].Fail("this row has no partner: there are ", longer->size(), " rows, but '",
                       shorter->path(), "' has ", shorter->size());
  }
  PLAIT_CHECK(data.size() >= batching.num_parts, "'", data.path(), "' has ", data.size(),
              " rows, too few for ", batching.num_parts, " parts");
}

int64_t TextBatches::StartOf(int64_t number) const {
  const int64_t each = batching_.batch_size;
  if (batching_.round_batch) return static_cast<int64_t>(Wide{number} * each % size_);
  return number % ((size_ - 1) / each + 1) * each;
}

}  // namespace plait::io
