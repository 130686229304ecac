#include "kvstore/job.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <thread>
#include <utility>

#include "base/error.h"

namespace plait::kvstore {
namespace {

/// The same in every process, as `std::hash` need not be.
int64_t Fingerprint(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a.
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return static_cast<int64_t>(hash);
}

/// The first line of `text` that `other` lacks at that place. Each line ends with a newline.
std::string_view FirstOwnLine(std::string_view text, std::string_view other) {
  const auto differs = std::mismatch(text.begin(), text.end(), other.begin(), other.end()).first;
  if (differs == text.end()) return "has no more keys in that call";
  const size_t start = text.substr(0, differs - text.begin()).rfind('\n') + 1;
  return text.substr(start, text.find('\n', start) - start);
}

}  // namespace

/// An exchange that is pending, and that ends the job unless it succeeds.
class Job::Duty {
 public:
  Duty(Job& job, Exchange exchange) : exchange(std::move(exchange)), job_(job) {}
  Duty(const Duty&) = delete;

  // The engine drops a task that it skips. Only a wait tells why, and this thread must not wait.
  ~Duty() {
    if (!has_run_) std::thread([&job = job_] { job.AbortIfFailed(); }).detach();
  }

  void Run() try {
    has_run_ = true;
    job_.CheckAgreement(exchange.deeds);
    if (exchange.run) exchange.run(job_.ranks_);
  } catch (const std::exception& error) {
    job_.Abort(error.what());
  }

  const Exchange exchange;

 private:
  Job& job_;
  bool has_run_ = false;
};

Job::Job() : ranks_(OpenCommunicator()), process_(getpid()), turn_(Engine::Default().NewVar()) {}

Job& Job::Get() {
  static Job* const job = new Job();
  return *job;
}

bool Job::IsMember() const { return getpid() == process_ && !has_left_; }

void Job::Push(Exchange exchange) {
  PLAIT_CHECK(IsMember(), has_left_ ? "this rank has left its job, as it is exiting"
                                    : "a forked child is no rank, and cannot exchange values");
  exchange.reads.push_back(turn_);
  exchange.writes.push_back(turn_);
  const auto duty = std::make_shared<Duty>(*this, std::move(exchange));
  const Exchange& pushed = duty->exchange;
  TaskOptions options;
  options.bytes = pushed.bytes;
  options.name = pushed.name;
  options.label = pushed.label.c_str();
  Engine::Default().PushBlocking([duty] { duty->Run(); }, pushed.reads, pushed.writes, options);
}

// MPI would hang, or add up unrelated numbers.
void Job::CheckAgreement(const std::vector<std::string>& deeds) {
  std::string own;
  for (const std::string& deed : deeds) own += deed + '\n';
  const std::vector<int64_t> prints = ranks_.Gather(Fingerprint(own));
  if (std::count(prints.begin(), prints.end(), prints[0]) == size()) return;

  const std::vector<std::string> all = ranks_.Gather(own);
  const auto odd = std::find_if(all.begin(), all.end(), [&](auto& one) { return one != all[0]; });
  Fail("the ranks disagree: rank 0 ", FirstOwnLine(all[0], *odd), ", but rank ", odd - all.begin(),
       " ", FirstOwnLine(*odd, all[0]),
       ". Each must make the same calls of the kvstore, and so take as many batches");
}

void Job::Meet(const char* name, std::string deed) {
  Push({name, "", {std::move(deed)}, {}, {}, 0, nullptr});
  Engine::Default().WaitForVar(turn_);
}

void Job::Barrier() { Meet("barrier", "waits at a barrier"); }

void Job::Leave() try {
  if (!IsMember()) return;
  Meet("leave", "has come to the end of its program");
  has_left_ = true;
  ranks_.Close();
} catch (const std::exception& error) {
  Abort(error.what());
}

void Job::AbortIfFailed() try {
  Engine::Default().WaitForVar(turn_);
} catch (const std::exception& error) {
  Abort(error.what());
}

void Job::Abort(const std::string& cause) {
  if (!IsMember()) return;
  const std::lock_guard only_one(aborting_);
  std::fprintf(stderr, "Plait: rank %d ends the job: %s\n", rank(), cause.c_str());
  ranks_.Abort();
}

}  // namespace plait::kvstore
