// The whole of libplait_mpi.so.

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "kvstore/communicator.h"

namespace plait::kvstore {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

// MPI counts in ints, and takes scratch memory as large as a message.
constexpr int64_t kMessageBytes = int64_t{4} << 20;

void Check(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, text, &length);
  Fail("MPI failed: ", std::string(text));
}

// MPI's own waits spin, which would take a core from the backward pass. But data moves only inside
// its calls. So this polls without pause while they find work, and else ever less often.
void Await(MPI_Request request) {
  constexpr auto kIdlePoll = 5us;
  constexpr auto kLongestSpin = 50us;
  constexpr std::chrono::nanoseconds kLongestSleep = 1ms;
  const auto now = std::chrono::steady_clock::now;
  for (auto last_work = now();;) {
    int done = 0;
    const auto before = now();
    Check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    if (done != 0) return;
    const auto after = now();
    if (after - before > kIdlePoll) last_work = after;
    const auto idle = after - last_work;
    if (idle > kLongestSpin) std::this_thread::sleep_for(std::min(idle / 4, kLongestSleep));
  }
}

/// Calls `start(request)`, which starts an operation, and waits for that.
template <typename Start>
void Complete(Start start) {
  MPI_Request request = MPI_REQUEST_NULL;
  Check(start(&request));
  Await(request);
}

MPI_Datatype TypeOf(DType dtype) {
  PLAIT_CHECK(Contains(kSummable, dtype), "ranks can add up ", kSummable, ", got ", dtype);
  return dtype == DType::kFloat32 ? MPI_FLOAT : dtype == DType::kFloat64 ? MPI_DOUBLE : MPI_INT64_T;
}

void ChooseDefaults() {
  const auto prefer = [](const char* name, const char* value) {
    setenv(name, value, /*replace=*/0);
  };
  // Without mpirun, Open MPI would start a daemon in case the process ever spawns others.
  prefer("OMPI_MCA_ess_singleton_isolated", "1");
  // A ring. For two or three ranks it would choose a tree, whose root does all the adding.
  prefer("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "1");
  // With more ranks than cores its polls would yield, and `Await` would take that time for work.
  prefer("OMPI_MCA_mpi_yield_when_idle", "0");
}

/// Returns false if the program has started MPI itself, as mpi4py does.
bool StartMpi() {
  int was_started = 0;
  int level = 0;
  Check(MPI_Initialized(&was_started));
  if (was_started != 0) {
    Check(MPI_Query_thread(&level));
  } else {
    ChooseDefaults();
    Check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level));
  }
  PLAIT_CHECK(level == MPI_THREAD_MULTIPLE, "Plait needs MPI to run with MPI_THREAD_MULTIPLE");
  return was_started == 0;
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator() {
    Check(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_));
    Check(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN));
    Check(MPI_Comm_rank(ranks_, &rank_));
    Check(MPI_Comm_size(ranks_, &size_));
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void Sum(const void* terms, void* totals, int64_t count, DType dtype) override {
    const int64_t width = SizeOf(dtype);
    for (int64_t at = 0; at < count * width; at += kMessageBytes) {
      const auto items = static_cast<int>(std::min(count * width - at, kMessageBytes) / width);
      Complete([&](MPI_Request* request) {
        return MPI_Iallreduce(static_cast<const std::byte*>(terms) + at,
                              static_cast<std::byte*>(totals) + at, items, TypeOf(dtype), MPI_SUM,
                              ranks_, request);
      });
    }
  }

  void Broadcast(std::byte* data, int64_t bytes) override {
    for (int64_t at = 0; at < bytes; at += kMessageBytes) {
      const auto length = static_cast<int>(std::min(bytes - at, kMessageBytes));
      Complete([&](MPI_Request* request) {
        return MPI_Ibcast(data + at, length, MPI_BYTE, /*root=*/0, ranks_, request);
      });
    }
  }

  std::vector<int64_t> Gather(int64_t own) override {
    std::vector<int64_t> all(size_);
    Complete([&](MPI_Request* request) {
      return MPI_Iallgather(&own, 1, MPI_INT64_T, all.data(), 1, MPI_INT64_T, ranks_, request);
    });
    return all;
  }

  std::vector<std::string> Gather(std::string_view own) override {
    const std::vector<int64_t> sizes = Gather(static_cast<int64_t>(own.size()));
    std::vector<int> lengths(sizes.begin(), sizes.end());
    std::vector<int> starts(size_ + 1);
    for (int i = 0; i < size_; ++i) {
      PLAIT_CHECK(sizes[i] <= INT_MAX - starts[i], "ranks can gather at most 2 GiB at once");
      starts[i + 1] = starts[i] + lengths[i];
    }

    std::string all(starts.back(), '\0');
    Complete([&](MPI_Request* request) {
      return MPI_Iallgatherv(own.data(), lengths[rank_], MPI_BYTE, all.data(), lengths.data(),
                             starts.data(), MPI_BYTE, ranks_, request);
    });
    std::vector<std::string> parts(size_);
    for (int i = 0; i < size_; ++i) parts[i] = all.substr(starts[i], lengths[i]);
    return parts;
  }

  void Close() override {
    if (owns_mpi_) Check(MPI_Finalize());
  }

  void Abort() override {
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    std::_Exit(EXIT_FAILURE);
  }

 private:
  const bool owns_mpi_ = StartMpi();
  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace
}  // namespace plait::kvstore

extern "C" [[gnu::visibility("default")]] plait::kvstore::Communicator* plait_open_mpi() {
  return new plait::kvstore::MpiCommunicator();
}
