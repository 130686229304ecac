// Products go to cuBLASLt, which says how little workspace each needs and can fuse an epilogue.
// What it has no kernel for, such as extents past 32 bits, goes to cuBLAS.

#include "operator/cuda/matmul.h"

#include <cublas_v2.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "base/cuda/stream.h"
#include "base/gpu.h"
#include "operator/cuda/library.h"
#include "operator/cuda/plan_cache.h"
#include "operator/wide_type.h"

namespace plait::cuda {
namespace {

/// What NVIDIA recommends from Hopper on.
constexpr uint64_t kMostWorkspace = 32 << 20;

void Check(cublasStatus_t status, const char* doing) {
  PLAIT_CHECK(status == CUBLAS_STATUS_SUCCESS, "cuBLAS could not ", doing, ": ",
              cublasGetStatusString(status), " (", cublasGetStatusName(status), ")");
}

cudaDataType_t CudaType(DType dtype) {
  if (dtype == DType::kFloat16) return CUDA_R_16F;
  if (dtype == DType::kBFloat16) return CUDA_R_16BF;
  return dtype == DType::kFloat64 ? CUDA_R_64F : CUDA_R_32F;
}

cublasComputeType_t Arithmetic(DType dtype) {
  if (dtype == DType::kFloat64) return CUBLAS_COMPUTE_64F;
  return dtype == DType::kFloat32 && AllowsTf32() ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                  : CUBLAS_COMPUTE_32F;
}

/// A stack of dense matrices as cuBLAS sees them: stored by columns, and perhaps used transposed.
struct Stack {
  /// For matrices that are `rows` x `columns` as they are used.
  Stack(void* address, bool transposed, int64_t rows, int64_t columns)
      : address(address),
        use(transposed ? CUBLAS_OP_T : CUBLAS_OP_N),
        height(transposed ? columns : rows),
        width(transposed ? rows : columns) {}

  void* address;
  cublasOperation_t use;
  int64_t height;
  int64_t width;
};

/// c = a b + beta c, where c is m x n and the sums have k terms.
struct Gemm {
  int64_t batch, m, n, k;
  Stack a, b, c;
  DType dtype;
  Factor alpha, beta;
};

// Read by columns, a result that is stored by rows is its own transpose, b' a'.
Gemm ByColumns(const op::MatMulShape& shape, op::MatMulOperand a, op::MatMulOperand b,
               op::MatMulOperand c, Req req) {
  const auto [batch, rows, columns, depth] = shape;
  const int64_t m = c.transposed ? rows : columns;
  const int64_t n = c.transposed ? columns : rows;
  const op::MatMulOperand& left = c.transposed ? a : b;
  const op::MatMulOperand& right = c.transposed ? b : a;
  const DType dtype = c.tensor.dtype;
  return {batch,
          m,
          n,
          depth,
          {left.tensor.address, left.transposed != c.transposed, m, depth},
          {right.tensor.address, right.transposed != c.transposed, depth, n},
          {c.tensor.address, false, m, n},
          dtype,
          {1, dtype},
          {req == Req::kAdd ? 1.0 : 0.0, dtype}};
}

struct LtHandle {
  explicit LtHandle(const CudaStream& /*stream*/) {
    cublasLtHandle_t created = nullptr;
    Check(cublasLtCreate(&created), "start");
    handle.reset(created);
  }

  Owned<cublasLtHandle_t, cublasLtDestroy> handle;
};

/// Calls one of cuBLASLt's `SetAttribute` functions. `T` must be the attribute's own type.
template <typename T, typename Setter, typename Object, typename Attribute>
void Set(Setter setter, const Object& object, Attribute attribute, T value) {
  Check(setter(object.get(), attribute, &value, sizeof(value)), "fill in a descriptor");
}

class LtPlan {
 public:
  /// `alignment` divides every address.
  LtPlan(cublasLtHandle_t handle, const Gemm& g, Epilogue epilogue, int64_t alignment)
      : a_(Describe(g, g.a)), b_(Describe(g, g.b)), c_(Describe(g, g.c)) {
    cublasLtMatmulDesc_t created = nullptr;
    Check(cublasLtMatmulDescCreate(&created, Arithmetic(g.dtype), CudaType(op::WideType(g.dtype))),
          "describe a product");
    product_.reset(created);
    Set<int32_t>(cublasLtMatmulDescSetAttribute, product_, CUBLASLT_MATMUL_DESC_TRANSA, g.a.use);
    Set<int32_t>(cublasLtMatmulDescSetAttribute, product_, CUBLASLT_MATMUL_DESC_TRANSB, g.b.use);
    Set<uint32_t>(cublasLtMatmulDescSetAttribute, product_, CUBLASLT_MATMUL_DESC_EPILOGUE,
                  epilogue.kind);
    SetBias(epilogue.bias);  // The heuristics take its alignment from its address.

    cublasLtMatmulHeuristicResult_t best{};
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, created, a_.get(), b_.get(), c_.get(), c_.get(),
                                       Prefer(g.dtype, alignment).get(), 1, &best, &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return;
    Check(status, "choose a kernel");
    if (count > 0 && best.state == CUBLAS_STATUS_SUCCESS) choice_ = best;
  }

  bool Run(const KernelCall& k, cublasLtHandle_t handle, const Gemm& g, const void* bias) const {
    if (!choice_) return false;
    SetBias(bias);
    const size_t bytes = choice_->workspaceSize;
    void* workspace = bytes > 0 ? k.memory->Scratch(static_cast<int64_t>(bytes)) : nullptr;
    const cublasStatus_t status = cublasLtMatmul(
        handle, product_.get(), g.alpha.address(), g.a.address, a_.get(), g.b.address, b_.get(),
        g.beta.address(), g.c.address, c_.get(), g.c.address, c_.get(), &choice_->algo, workspace,
        bytes, CudaStream::Of(*k.stream).handle());
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    Check(status, "multiply");
    return true;
  }

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
  using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

  static Layout Describe(const Gemm& g, const Stack& stack) {
    cublasLtMatrixLayout_t created = nullptr;
    Check(cublasLtMatrixLayoutCreate(&created, CudaType(g.dtype), stack.height, stack.width,
                                     stack.height),
          "describe a matrix");
    Layout layout(created);
    if (g.batch > 1) {
      Set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
          static_cast<int32_t>(g.batch));
      Set<int64_t>(cublasLtMatrixLayoutSetAttribute, layout,
                   CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stack.height * stack.width);
    }
    return layout;
  }

  static Preference Prefer(DType dtype, int64_t alignment) {
    cublasLtMatmulPreference_t created = nullptr;
    Check(cublasLtMatmulPreferenceCreate(&created), "make a descriptor");
    Preference preference(created);
    const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      Set(cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
    };
    set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
    for (const auto matrix :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      set(matrix, static_cast<uint32_t>(alignment));
    }
    // The other ways of splitting a sum round its parts to the result's dtype.
    if (Contains(kHalves, dtype)) {
      set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
          uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    }
    return preference;
  }

  void SetBias(const void* bias) const {
    if (bias != nullptr)
      Set(cublasLtMatmulDescSetAttribute, product_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> product_;
  Layout a_;
  Layout b_;
  Layout c_;
  std::optional<cublasLtMatmulHeuristicResult_t> choice_;
};

bool MultiplyWithLt(const KernelCall& k, const Gemm& g, Epilogue epilogue) {
  // Some of its kernels give the batch a dimension of the grid, which has this many blocks.
  constexpr int64_t kMostInBatch = 65535;
  if (g.batch > kMostInBatch || std::max({g.m, g.n, g.k}) > std::numeric_limits<int32_t>::max()) {
    return false;
  }
  CudaStream& stream = CudaStream::Of(*k.stream);
  cublasLtHandle_t handle = stream.Attached<LtHandle>().handle.get();
  const int64_t alignment =
      CommonAlignment({g.a.address, g.b.address, g.c.address}, Gpu::kAlignment);
  const PlanKey key{g.batch,
                    g.m,
                    g.n,
                    g.k,
                    g.a.use,
                    g.b.use,
                    static_cast<int>(g.dtype),
                    epilogue.kind,
                    alignment,
                    CommonAlignment({epilogue.bias}, Gpu::kAlignment)};
  return PlanCache<LtPlan>::Of(stream.device())
      .Find(key, [&] { return LtPlan(handle, g, epilogue, alignment); })
      .Run(k, handle, g, epilogue.bias);
}

struct BlasHandle {
  explicit BlasHandle(const CudaStream& stream) {
    cublasHandle_t created = nullptr;
    Check(cublasCreate(&created), "start");
    handle.reset(created);
    Check(cublasSetStream(created, stream.handle()), "take a stream");
    Check(cublasSetMathMode(created, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
          "set its precision");
  }

  Owned<cublasHandle_t, cublasDestroy> handle;
};

void MultiplyWithBlas(const KernelCall& k, const Gemm& g) {
  cublasHandle_t handle = CudaStream::Of(*k.stream).Attached<BlasHandle>().handle.get();
  // Without one of ours, cuBLAS would allocate its own inside a capture.
  constexpr int64_t kWorkspace = 4 << 20;
  Check(cublasSetWorkspace(handle, k.memory->Scratch(kWorkspace), kWorkspace), "take a workspace");
  const cudaDataType_t type = CudaType(g.dtype);
  Check(cublasGemmStridedBatchedEx_64(
            handle, g.a.use, g.b.use, g.m, g.n, g.k, g.alpha.address(), g.a.address, type,
            g.a.height, g.m * g.k, g.b.address, type, g.b.height, g.k * g.n, g.beta.address(),
            g.c.address, type, g.m, g.m * g.n, g.batch, Arithmetic(g.dtype), CUBLAS_GEMM_DEFAULT),
        "multiply");
}

void MatMulGpu(const KernelCall& k, const op::MatMulShape& shape, op::MatMulOperand a,
               op::MatMulOperand b, op::MatMulOperand c, Req req) {
  const Gemm gemm = ByColumns(shape, a, b, c, req);
  if (!MultiplyWithLt(k, gemm, {})) MultiplyWithBlas(k, gemm);
}

PLAIT_GPU_PRIMITIVE(mat_mul, MatMulGpu);

}  // namespace

bool FusedMatMul(const KernelCall& k, const op::MatMulShape& shape, op::MatMulOperand a,
                 op::MatMulOperand b, const Tensor& c, Epilogue epilogue) {
  return MultiplyWithLt(k, ByColumns(shape, a, b, {c}, Req::kWrite), epilogue);
}

}  // namespace plait::cuda
