#include "ndarray/array_kernel.h"

#include <algorithm>
#include <exception>
#include <vector>

#include "ndarray/autograd/mode.h"
#include "ndarray/random.h"

namespace plait {

void WithStandIns(Span<const NDArray> arrays, RandomKey random,
                  FunctionRef<void(Span<const NDArray>)> body) {
  // Arrays that share a variable have stand-ins that share one.
  std::vector<NDArray> stand_ins;
  stand_ins.reserve(arrays.size());
  for (const NDArray& array : arrays) {
    const NDArray* twin = std::find_if(arrays.begin(), &array,
                                       [&](auto& other) { return other.var() == array.var(); });
    stand_ins.push_back(
        array.StandIn(twin == &array ? NDArray() : stand_ins[twin - arrays.begin()]));
  }

  // Whatever fails, nothing may still be using the memory when the task ends.
  std::exception_ptr first_error;
  const auto attempt = [&](auto step) {
    try {
      step();
    } catch (const std::exception&) {
      if (!first_error) first_error = std::current_exception();
    }
  };
  const RandomScope scope(random);
  const autograd::ModeScope mode({});  // The serial engine may be on a thread that is recording.
  attempt([&] { body(stand_ins); });
  for (const NDArray& stand_in : stand_ins) attempt([&] { stand_in.WaitToWrite(); });
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace plait
