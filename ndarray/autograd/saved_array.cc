#include "ndarray/autograd/saved_array.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/var_hash.h"

namespace plait::autograd {
namespace {

struct ByteRange {
  explicit ByteRange(const Tensor& x) : first(x.bytes()), last(first + x.nbytes()) {}
  bool Overlaps(const ByteRange& other) const { return first < other.last && other.first < last; }

  const std::byte* first;
  const std::byte* last;
};

/// The logs of the variables of which some part is saved.
struct Logs {
  static Logs& Get() {
    static auto* const logs = new Logs();
    return *logs;
  }

  std::recursive_mutex mutex;
  std::unordered_map<Var, std::weak_ptr<WriteLog>, VarHash> by_var;
};

}  // namespace

class WriteLog {
 public:
  explicit WriteLog(Var var) : var_(var) {}
  ~WriteLog() {
    const std::lock_guard lock(Logs::Get().mutex);
    Logs::Get().by_var.erase(var_);
  }
  WriteLog(const WriteLog&) = delete;
  WriteLog& operator=(const WriteLog&) = delete;

  std::vector<ByteRange> writes;

 private:
  const Var var_;
};

SavedArray::SavedArray(NDArray array) : array_(std::move(array)), version_(array_.version()) {
  if (array_.is_whole()) return;
  const std::lock_guard lock(Logs::Get().mutex);
  std::weak_ptr<WriteLog>& known = Logs::Get().by_var[array_.var()];
  log_ = known.lock();
  if (!log_) known = log_ = std::make_shared<WriteLog>(array_.var());
  known_writes_ = log_->writes.size();
}

bool SavedArray::IsIntact() const {
  const uint64_t new_writes = array_.version() - version_;
  if (new_writes == 0 || !log_) return new_writes == 0;
  const std::lock_guard lock(Logs::Get().mutex);
  const std::vector<ByteRange>& writes = log_->writes;
  const ByteRange own(array_.tensor());
  return new_writes == writes.size() - known_writes_ &&
         std::none_of(writes.begin() + known_writes_, writes.end(),
                      [&](const ByteRange& written) { return written.Overlaps(own); });
}

void NoteWrite(const NDArray& array) {
  if (array.is_whole()) return;
  Logs& logs = Logs::Get();
  const std::lock_guard lock(logs.mutex);
  const auto found = logs.by_var.find(array.var());
  if (found == logs.by_var.end()) return;
  if (const auto log = found->second.lock()) log->writes.emplace_back(array.tensor());
}

}  // namespace plait::autograd
