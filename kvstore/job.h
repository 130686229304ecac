#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "kvstore/communicator.h"

namespace plait::kvstore {

/// A task that every rank of a job runs together with the others.
struct Exchange {
  /// For a trace. The name must outlive that.
  const char* name;
  std::string label;
  /// What it does, as phrases such as "sums 'w' (4, 2) of float32". Ranks must agree on them.
  std::vector<std::string> deeds;
  std::vector<Var> reads;
  std::vector<Var> writes;
  /// The memory that it holds until it ends.
  int64_t bytes = 0;
  std::function<void(Communicator&)> run;
};

/// This process's part in a job of several, its *ranks*.
///
/// Exchanges run in push order, each as soon as its own arrays are ready, so every rank runs them
/// in one order whatever its threads do. A rank that cannot run one would leave the others waiting
/// for ever. So that ends the whole job, with the cause on the standard error stream.
class Job {
 public:
  /// The first call starts MPI, and waits for the other ranks.
  static Job& Get();

  int rank() const { return ranks_.rank(); }
  int size() const { return ranks_.size(); }

  void Push(Exchange exchange);

  /// Waits until every rank has come to this call, and the exchanges before it have ended.
  void Barrier();

  /// Ends this rank's part, when every rank has come to its end. In a forked child it does nothing.
  void Leave();
  /// Ends every rank. In a forked child, or after `Leave`, it does nothing.
  void Abort(const std::string& cause);

 private:
  class Duty;

  Job();

  bool IsMember() const;
  void Meet(const char* name, std::string deed);
  void CheckAgreement(const std::vector<std::string>& deeds);
  void AbortIfFailed();

  Communicator& ranks_;
  const pid_t process_;
  /// Every exchange updates it.
  const Var turn_;
  std::atomic<bool> has_left_{false};
  std::mutex aborting_;
};

}  // namespace plait::kvstore
