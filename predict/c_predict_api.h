/* Plait's C predict API: runs a trained model from its graph and parameter files.
 *
 * It is binary compatible with MXNet 1.x. Every function but MXGetLastError returns 0, or -1 on
 * failure. Whatever is passed in is copied, and may be freed on return. Any thread may use a
 * handle, one at a time; different handles may be used at once. */
#ifndef PLAIT_C_PREDICT_API_H_
#define PLAIT_C_PREDICT_API_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#else
#include <stdbool.h>
#endif

#ifndef MXNET_DLL
#define MXNET_DLL __attribute__((visibility("default")))
#endif

typedef uint32_t mx_uint;
typedef float mx_float;
typedef void* PredictorHandle;
typedef void* NDListHandle;
typedef void* NDArrayHandle;

/* `name` lasts for the call. `value` is the callback's own, to release with MXNDArrayFree. */
typedef void (*PredMonitorCallback)(const char* name, NDArrayHandle value, void* user);

/* The message of this thread's last failure, which lasts until its next. */
MXNET_DLL const char* MXGetLastError(void);

/* Loads a model, for inputs of the given shapes.
 *
 *   json                  the text of the `-symbol.json` file, ending in NUL
 *   params, params_size   the bytes of the `.params` file
 *   dev_type, dev_id      1 for the CPU or 2 for a GPU, and its number
 *   n_inputs, keys        the names of the inputs
 *   indptr, extents       input i has the shape extents[indptr[i]] to extents[indptr[i + 1] - 1]
 *
 * Inputs are float32. Labels need not be listed if their shapes follow from the graph. */
MXNET_DLL int MXPredCreate(const char* json, const void* params, int params_size, int dev_type,
                           int dev_id, uint32_t n_inputs, const char** keys, const uint32_t* indptr,
                           const uint32_t* extents, PredictorHandle* out);

/* The same, with dtypes for the named inputs: 0 float32, 1 float64, 2 float16, 3 uint8, 4 int32,
 * 5 int8, 6 int64, 7 bool or 12 bfloat16. */
MXNET_DLL int MXPredCreateEx(const char* json, const void* params, int params_size, int dev_type,
                             int dev_id, uint32_t n_inputs, const char** keys,
                             const uint32_t* indptr, const uint32_t* extents, uint32_t n_dtypes,
                             const char** dtype_names, const int* dtypes, PredictorHandle* out);

/* The same as MXPredCreate, but the outputs are those of the named nodes. */
MXNET_DLL int MXPredCreatePartialOut(const char* json, const void* params, int params_size,
                                     int dev_type, int dev_id, uint32_t n_inputs, const char** keys,
                                     const uint32_t* indptr, const uint32_t* extents,
                                     uint32_t n_outputs, const char** output_keys,
                                     PredictorHandle* out);

/* Makes `n_threads` handles, which share one copy of the weights. Free each of them. */
MXNET_DLL int MXPredCreateMultiThread(const char* json, const void* params, int params_size,
                                      int dev_type, int dev_id, uint32_t n_inputs,
                                      const char** keys, const uint32_t* indptr,
                                      const uint32_t* extents, int n_threads, PredictorHandle* out);

/* Makes a second handle, for inputs of other shapes, which shares the weights and the working
 * memory of the first. Free both, in either order. */
MXNET_DLL int MXPredReshape(uint32_t n_inputs, const char** keys, const uint32_t* indptr,
                            const uint32_t* extents, PredictorHandle handle, PredictorHandle* out);

/* `*shape` belongs to the handle, and lasts until the next call on it. */
MXNET_DLL int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape,
                                   uint32_t* rank);

/* Gives one of the codes that MXPredCreateEx lists. */
MXNET_DLL int MXPredGetOutputType(PredictorHandle handle, uint32_t index, int* dtype);

/* Sets an input, or a weight, for every later pass. `data` holds `size` elements of the array's
 * own dtype. */
MXNET_DLL int MXPredSetInput(PredictorHandle handle, const char* key, const float* data,
                             uint32_t size);

/* Starts a pass, and may return before it ends. */
MXNET_DLL int MXPredForward(PredictorHandle handle);

/* Runs a pass piece by piece: call it with `step` 0, 1, 2... until `*steps_left` is 0. */
MXNET_DLL int MXPredPartialForward(PredictorHandle handle, int step, int* steps_left);

/* Waits for the pass, and copies an output: `size` elements of its own dtype. A failure of the
 * pass shows here. */
MXNET_DLL int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size);

/* Has each later pass call `callback` with every node's outputs, and with `monitor_all` its inputs
 * too. Such passes are slower. A null callback ends that. */
MXNET_DLL int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback,
                                       void* user, bool monitor_all);

/* A null handle is no fault. */
MXNET_DLL int MXPredFree(PredictorHandle handle);

/* Loads the bytes of an array file, such as a mean image, as float32. */
MXNET_DLL int MXNDListCreate(const char* bytes, int size, NDListHandle* out, uint32_t* count);

/* The results belong to the list. An array with no name has the key "". */
MXNET_DLL int MXNDListGet(NDListHandle handle, uint32_t index, const char** key, const float** data,
                          const uint32_t** shape, uint32_t* rank);

/* A null handle is no fault. */
MXNET_DLL int MXNDListFree(NDListHandle handle);

/* For the arrays that a monitor receives. They are on the host, and pointers last as they do. */

MXNET_DLL int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* rank, const uint32_t** shape);
MXNET_DLL int MXNDArrayGetShapeEx(NDArrayHandle handle, int* rank, const int** shape);
MXNET_DLL int MXNDArrayGetDType(NDArrayHandle handle, int* dtype);
MXNET_DLL int MXNDArrayWaitToRead(NDArrayHandle handle);
MXNET_DLL int MXNDArrayGetData(NDArrayHandle handle, void** data);
/* `size` counts elements. */
MXNET_DLL int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size);
MXNET_DLL int MXNDArrayFree(NDArrayHandle handle);

#ifdef __cplusplus
}
#endif

#endif /* PLAIT_C_PREDICT_API_H_ */
