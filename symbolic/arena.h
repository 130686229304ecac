#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "ndarray/ndarray.h"

namespace plait {

/// The memory for the values inside a graph, which executors of one device may use in turn.
class Arena {
 public:
  /// Parts of the arena, each with a variable of its own, which stand for one program's values.
  using Blocks = std::shared_ptr<const std::vector<NDArray>>;

  /// The right to push work on an arena. It is never waited for: a thread that finds the arena in
  /// another's hands replaces its own pointer by one to a new arena.
  class Turn {
   public:
    explicit Turn(std::shared_ptr<Arena>& arena);
    ~Turn() { arena_.is_taken_ = false; }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    Arena& arena() const { return arena_; }

   private:
    Arena& arena_;
  };

  /// Holds all that one program has made of the arena's memory. The arena empties it on growing, so
  /// that an idle program does not keep the old memory. Read and write it atomically.
  using Lease = std::shared_ptr<void>;

  explicit Arena(Device device) : device_(device) {}

  Device device() const { return device_; }

  // The rest need a turn.

  /// At least `bytes`. If the arena must grow, this is other memory than before.
  const NDArray& Reserve(int64_t bytes);
  /// A lease on the present memory, that holds `contents`.
  std::shared_ptr<Lease> Let(std::shared_ptr<void> contents);

  /// Starts a run over `blocks`: it follows all earlier work on the arena, whoever's that was.
  void Hand(const Blocks& blocks);
  /// Whether nobody has been handed the arena since these were.
  bool IsWith(const Blocks& blocks) const { return holder_ == blocks; }

  /// Makes whatever next uses one of `vars` follow all earlier work on any of them.
  void Fence(Vars vars) const;

 private:
  const Device device_;
  std::atomic<bool> is_taken_{false};
  NDArray memory_;
  Blocks holder_;
  std::vector<std::weak_ptr<Lease>> leases_;
};

}  // namespace plait
