#pragma once

// All that Plait asks of MPI. It is behind a library of its own, `libplait_mpi.so`, which is loaded
// on first use.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"

namespace plait::kvstore {

/// The dtypes that ranks can add up.
constexpr DTypeSet kSummable = kReals | SetOf({DType::kInt64});

/// Links the processes of a job. Each must make the same calls, one at a time, in the same order.
/// A call blocks until it is done, and sleeps while it waits for another rank.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Adds up the ranks' `terms`, which `totals` must not overlap. Every rank gets the same bits.
  virtual void Sum(const void* terms, void* totals, int64_t count, DType dtype) = 0;
  /// Gives every rank the bytes of rank 0.
  virtual void Broadcast(std::byte* data, int64_t bytes) = 0;
  /// What each rank has given.
  virtual std::vector<int64_t> Gather(int64_t own) = 0;
  virtual std::vector<std::string> Gather(std::string_view own) = 0;
  /// The last call.
  virtual void Close() = 0;

  /// Ends every rank with an error status. One rank alone may call it, from any thread.
  [[noreturn]] virtual void Abort() = 0;
};

/// Starts MPI, and waits for the other ranks to. Fails, saying what to install, if there is none.
/// Call it once. The result is never destroyed.
Communicator& OpenCommunicator();

/// What the library exports, under the name `plait_open_mpi`.
using OpenMpi = Communicator*();

}  // namespace plait::kvstore
