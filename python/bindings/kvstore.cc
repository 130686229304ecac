// What the stores, which are written in Python, need from the core.

#include "base/control_group.h"
#include "kvstore/across_gpus.h"
#include "kvstore/across_ranks.h"
#include "python/bindings/bindings.h"

namespace plait::python {

void BindKvstore(py::module_& module) {
  using kvstore::Job;
  py::class_<Job, std::unique_ptr<Job, py::nodelete>>(module, "Job")
      .def_static("get", &Job::Get, py::return_value_policy::reference,
                  py::call_guard<py::gil_scoped_release>())
      .def_property_readonly("rank", &Job::rank)
      .def_property_readonly("size", &Job::size)
      .def("sum", &kvstore::SumAcrossRanks)
      .def("broadcast", &kvstore::BroadcastAcrossRanks)
      .def("join", &kvstore::JoinAcrossRanks)
      .def("barrier", &Job::Barrier)
      .def("leave", &Job::Leave)
      .def("abort", &Job::Abort);
  module.def("sum_across_gpus", kvstore::SumAcrossGpus);
  module.def("cpu_quota", [] { return CpuQuota("/"); });
}

}  // namespace plait::python
