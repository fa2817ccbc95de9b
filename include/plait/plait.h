// Plait's C interface, which the shared library plait_c exports. It is C99.
//
// Every function but plait_last_error returns a status, and no exception leaves it. A pointer may
// be null only where its comment says so. Handles are never reused, so one that was destroyed gives
// PLAIT_ERROR_VALUE. Any thread may use a handle, and destroying a null one does nothing.
//
// A struct of options begins with its own size, which lets later releases add members. Set that,
// and leave the rest zero for the defaults. A null pointer to options gives the defaults too.
#ifndef PLAIT_PLAIT_H
#define PLAIT_PLAIT_H

// NOLINTBEGIN(modernize-use-using,performance-enum-size): this is C
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PLAIT_API __attribute__((visibility("default")))

// Statuses

/// The outcome of a call: PLAIT_OK, PLAIT_CANCELLED or an error.
typedef int32_t plait_status;
enum {
  PLAIT_OK = 0,
  PLAIT_ERROR_VALUE = 1,     ///< a wrong pointer, handle, shape, value or device
  PLAIT_ERROR_TYPE = 2,      ///< a wrong element type
  PLAIT_ERROR_MEMORY = 3,    ///< a result or scratch array does not fit in memory
  PLAIT_ERROR_DEVICE = 4,    ///< the CUDA runtime reported a failure
  PLAIT_ERROR_INTERNAL = 5,  ///< any other failure, such as a thread that could not start
  PLAIT_CANCELLED = 6        ///< a token was cancelled before the launch, and nothing was written
};

/// Returns the message of this thread's last call that did not give PLAIT_OK. It is never null, and
/// the next such call overwrites it.
PLAIT_API const char* plait_last_error(void);

/// Gives the version of the library that is loaded.
PLAIT_API plait_status plait_version(int32_t* major, int32_t* minor, int32_t* patch);

// Devices and tensors, with DLPack's layouts and numbers

enum {
  PLAIT_DEVICE_CPU = 1,
  PLAIT_DEVICE_CUDA = 2,
  PLAIT_DEVICE_CUDA_HOST = 3,     ///< pinned memory, which counts as the CPU's
  PLAIT_DEVICE_CUDA_MANAGED = 13  ///< managed memory, which counts as its GPU's
};

/// A DLDevice.
typedef struct {
  int32_t type;
  int32_t index;
} plait_device;

enum {
  PLAIT_INT = 0,
  PLAIT_UINT = 1,
  PLAIT_FLOAT = 2,
  PLAIT_BFLOAT = 4,
  PLAIT_COMPLEX = 5,
  PLAIT_BOOL = 6
};

/// A DLDataType, such as {PLAIT_FLOAT, 32, 1}. In options, all zeros stand for the default.
typedef struct {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;  ///< always 1
} plait_dtype;

/// A DLTensor: an array in memory that someone else owns.
typedef struct {
  void* data;
  plait_device device;
  int32_t ndim;
  plait_dtype dtype;
  const int64_t* shape;
  const int64_t* strides;  ///< counted in elements, or null for packed rows
  uint64_t byte_offset;    ///< from `data` to the first element
} plait_tensor;

/// Gives the number of GPUs: 0 in a build without CUDA or without a driver.
PLAIT_API plait_status plait_cuda_device_count(int32_t* count);
/// Gives the GPU whose memory holds `address`, or else the CPU.
PLAIT_API plait_status plait_device_of(const void* address, plait_device* device);
/// Waits for every stream of a GPU. For the CPU it does nothing.
PLAIT_API plait_status plait_device_synchronize(plait_device device);

// Contexts

/// Where calls run: the CPU, or a stream of a GPU. The calls on one context run in order.
typedef struct plait_opaque_context* plait_context;

/// A function that is told when queued work has ended, on a thread of Plait or of CUDA. There it
/// may read plait_last_error, and must call nothing else of Plait or of CUDA.
typedef void (*plait_callback)(plait_status status, void* user);

/// Makes a context for the CPU with up to `threads` threads, or with 0 the default number.
PLAIT_API plait_status plait_context_create_cpu(int32_t threads, plait_context* context);
/// Makes a context that borrows `stream`, a cudaStream_t of GPU number `device`. Null is the
/// default stream. The stream must outlive the context, and the arrays and networks made with it.
PLAIT_API plait_status plait_context_create_cuda(int32_t device, void* stream,
                                                 plait_context* context);
/// Makes a context with a new stream, which is ordered with the default one unless `non_blocking`.
PLAIT_API plait_status plait_context_create_stream(int32_t device, int32_t non_blocking,
                                                   plait_context* context);
/// Gives a context's cudaStream_t. It is null for the CPU.
PLAIT_API plait_status plait_context_stream(plait_context context, void** stream);
/// Waits for the work that is queued on a context, and for its callbacks.
PLAIT_API plait_status plait_context_synchronize(plait_context context);
/// Has callback(status, user) called once, when the work queued so far has ended. It does not wait.
PLAIT_API plait_status plait_context_notify(plait_context context, plait_callback callback,
                                            void* user);
/// Destroys a context, after its queued CPU work. Its GPU work goes on, and its arrays stay valid.
PLAIT_API plait_status plait_context_destroy(plait_context context);

// Arrays

/// A packed row-major array that Plait owns. Results come as such.
typedef struct plait_opaque_array* plait_array;

/// Makes an uninitialised array on a context's device.
PLAIT_API plait_status plait_array_create(plait_context context, plait_dtype dtype, int32_t ndim,
                                          const int64_t* shape, plait_array* array);
/// Describes an array. The tensor's pointers are valid until the array is destroyed.
PLAIT_API plait_status plait_array_tensor(plait_array array, plait_tensor* tensor);
/// Releases an array, after the work that is queued on the context that made it.
PLAIT_API plait_status plait_array_destroy(plait_array array);

/// Copies between two tensors of one shape and type. One of them may lie in host memory beside a
/// GPU. Then `to` must be packed, and the host's memory is ready to be used when the call returns.
PLAIT_API plait_status plait_copy(plait_context context, const plait_tensor* from,
                                  const plait_tensor* to);
/// Fills a tensor with zeros.
PLAIT_API plait_status plait_fill_zeros(plait_context context, const plait_tensor* tensor);

// Permutation: B = alpha * op(A) + beta * B

/// The operators, with cuTENSOR's numbers.
enum {
  PLAIT_OP_IDENTITY = 1,
  PLAIT_OP_SQRT = 2,
  PLAIT_OP_RELU = 8,
  PLAIT_OP_CONJ = 9,
  PLAIT_OP_RCP = 10,
  PLAIT_OP_SIGMOID = 11,
  PLAIT_OP_TANH = 12,
  PLAIT_OP_EXP = 22,
  PLAIT_OP_LOG = 23,
  PLAIT_OP_ABS = 24,
  PLAIT_OP_NEG = 25,
  PLAIT_OP_SIN = 26,
  PLAIT_OP_COS = 27,
  PLAIT_OP_TAN = 28,
  PLAIT_OP_SINH = 29,
  PLAIT_OP_COSH = 30,
  PLAIT_OP_ASIN = 31,
  PLAIT_OP_ACOS = 32,
  PLAIT_OP_ATAN = 33,
  PLAIT_OP_ASINH = 34,
  PLAIT_OP_ACOSH = 35,
  PLAIT_OP_ATANH = 36,
  PLAIT_OP_CEIL = 37,
  PLAIT_OP_FLOOR = 38,
  PLAIT_OP_MISH = 39,
  PLAIT_OP_SWISH = 40,
  PLAIT_OP_SOFTPLUS = 41,
  PLAIT_OP_SOFTSIGN = 42
};

/// The factors of a permutation, each as its real and imaginary part. A null pointer to them stands
/// for an alpha of 1 and a beta of 0. With an alpha of 0, A is not read, and with a beta of 0, B.
typedef struct {
  double alpha[2];
  double beta[2];
} plait_factors;

/// Permutes `a` into `b`, which must not overlap it. Axis i of `b` is axis `axes[i]` of `a`, and
/// negative axes count from the end. It does not wait for the GPU.
PLAIT_API plait_status plait_permute(plait_context context, const plait_tensor* a,
                                     const int32_t* axes, int32_t op, const plait_factors* factors,
                                     const plait_tensor* b);

/// A permutation that is planned once, and run many times in any context.
typedef struct plait_opaque_plan* plait_plan;

/// The memory order of a plan's flat operands: the first axis has stride 1, or else the last.
enum { PLAIT_COLUMN_MAJOR = 0, PLAIT_ROW_MAJOR = 1 };

/// The options of plait_plan_create.
typedef struct {
  uint32_t size;
  plait_dtype dtype;      ///< A's type; float32 by default
  plait_dtype out_dtype;  ///< B's type; A's by default
  int32_t op;             ///< 0 stands for the identity
  int32_t order;
} plait_plan_options;

/// Plans a permutation. A's `ndim` axes have the extents `extent_a` and the labels `mode_a`, and B
/// has the same labels in the order `mode_b`.
PLAIT_API plait_status plait_plan_create(int32_t ndim, const int64_t* extent_a,
                                         const int32_t* mode_a, const int32_t* mode_b,
                                         const plait_plan_options* options, plait_plan* plan);
/// Gives B's extents. The pointer is valid until the plan is destroyed.
PLAIT_API plait_status plait_plan_extent_b(plait_plan plan, int32_t* ndim,
                                           const int64_t** extent_b);
/// Runs a plan, and does not wait for the GPU. An operand has the tensor's shape and any strides,
/// or has one axis of at least as many elements.
PLAIT_API plait_status plait_plan_execute(plait_plan plan, plait_context context,
                                          const plait_tensor* a, const plait_factors* factors,
                                          const plait_tensor* b);
/// Destroys a plan. Its queued work goes on.
PLAIT_API plait_status plait_plan_destroy(plait_plan plan);

/// A flag that prevents the launch of the asynchronous calls that were given it.
typedef struct plait_opaque_token* plait_token;
/// A handle on the work of an asynchronous call.
typedef struct plait_opaque_completion* plait_completion;

/// The options of plait_plan_execute_async.
typedef struct {
  uint32_t size;
  plait_token token;        ///< read just before the launch
  plait_callback callback;  ///< called exactly once if the call gave PLAIT_OK, and otherwise never
  void* user;               ///< the callback's argument
} plait_async_options;

/// Checks the arguments, queues a plan's work and returns, also on the CPU. The operands' memory
/// must stay valid until the work has ended. A token that is already cancelled gives
/// PLAIT_CANCELLED. `completion` may be null if there is a callback.
PLAIT_API plait_status plait_plan_execute_async(plait_plan plan, plait_context context,
                                                const plait_tensor* a, const plait_factors* factors,
                                                const plait_tensor* b,
                                                const plait_async_options* options,
                                                plait_completion* completion);
/// Waits for the work, and returns its status, which is PLAIT_CANCELLED if it was never launched.
PLAIT_API plait_status plait_completion_wait(plait_completion completion);
/// Gives 1 if the work has ended or was cancelled, and otherwise 0. It does not wait.
PLAIT_API plait_status plait_completion_done(plait_completion completion, int32_t* done);
/// Destroys a completion. Its work goes on.
PLAIT_API plait_status plait_completion_destroy(plait_completion completion);

/// Makes a token that is not cancelled.
PLAIT_API plait_status plait_token_create(plait_token* token);
/// Cancels a token for good. Work that has been launched goes on.
PLAIT_API plait_status plait_token_cancel(plait_token token);
/// Destroys a token, without cancelling it.
PLAIT_API plait_status plait_token_destroy(plait_token token);

// Coordinates: int32 or int64, [N, D]. `batch_dims` holds the B + 1 row boundaries of B clouds.

/// The options of plait_arg_sort_coordinates.
typedef struct {
  uint32_t size;
  plait_dtype
      dtype;  ///< of the result; by default that of `batch_dims`, or else int32 where N fits
  const plait_tensor* batch_dims;
  const int64_t* low;   ///< known inclusive limits, D of each, which save a pass; both or neither
  const int64_t* high;  ///< see `low`
  int32_t skip_validation;  ///< whether to skip the checks that wait for the GPU
} plait_sort_options;

/// Gives the permutation, [N], that sorts the coordinates of each cloud stably.
PLAIT_API plait_status plait_arg_sort_coordinates(plait_context context,
                                                  const plait_tensor* coordinates,
                                                  const plait_sort_options* options,
                                                  plait_array* order);

/// The order of a kernel's offsets, named for the library that uses it.
enum { PLAIT_LAYOUT_MINUET = 0, PLAIT_LAYOUT_MINKOWSKI = 1, PLAIT_LAYOUT_TORCHSPARSE = 2 };

/// The options of plait_kernel_offsets.
typedef struct {
  uint32_t size;
  int32_t layout;
  const int64_t* stride;    ///< the spacing of the coordinates along each axis; 1 by default
  const int64_t* dilation;  ///< the spacing of the taps along each axis, in strides; 1 by default
} plait_offset_options;

/// Gives the offsets of a kernel with a size for each of `ndim` axes: int32 [K, ndim], on the host.
PLAIT_API plait_status plait_kernel_offsets(int32_t ndim, const int64_t* kernel_size,
                                            const plait_offset_options* options,
                                            plait_array* offsets);

/// The options of plait_query_sorted_index_with_offsets.
typedef struct {
  uint32_t size;
  plait_dtype index_dtype;  ///< by default that of the batch_dims, or else of the coordinates
  const plait_tensor* source_batch_dims;  ///< give both kinds of boundaries, or neither
  const plait_tensor* target_batch_dims;
  int32_t skip_validation;  ///< whether to skip the checks that wait for the GPU
} plait_query_options;

/// Gives the kernel map, [K, T], of sorted sources and targets. Entry (k, j) is the last source of
/// target j's cloud that equals targets[j] + offsets[k], or -1.
PLAIT_API plait_status plait_query_sorted_index_with_offsets(
    plait_context context, const plait_tensor* sources, const plait_tensor* targets,
    const plait_tensor* offsets, const plait_query_options* options, plait_array* map);

// Nearest neighbours

/// The distance that a search reports.
enum {
  PLAIT_METRIC_SQEUCLIDEAN = 0,
  PLAIT_METRIC_EUCLIDEAN = 1,
  PLAIT_METRIC_COSINE = 2,
  PLAIT_METRIC_INNER_PRODUCT = 3,
};

/// The algorithm of a search, which affects speed only.
enum {
  PLAIT_KNN_AUTOMATIC = 0,
  PLAIT_KNN_INSERTION = 1,
  PLAIT_KNN_BITONIC = 2,
  PLAIT_KNN_FILTER = 3,
  PLAIT_KNN_SPATIAL = 4
};

/// The options of plait_knn.
typedef struct {
  uint32_t size;
  int32_t metric;
  int32_t algorithm;
  int32_t exclude_self;                  ///< whether query i skips reference i
  plait_dtype index_dtype;               ///< int32, or by default int64
  int32_t skip_validation;               ///< whether to skip the checks that wait for the GPU
  const plait_tensor* query_batch_dims;  ///< give both kinds of boundaries, or neither
  const plait_tensor* reference_batch_dims;
  const plait_tensor* allowed;  ///< which references may be neighbours: boolean, [M]
} plait_knn_options;

/// Finds the k nearest of the references, [M, D], for each of the queries, [N, D]. Distances and
/// indices are [N, k], nearest first, and are padded with infinity and -1.
PLAIT_API plait_status plait_knn(plait_context context, const plait_tensor* queries,
                                 const plait_tensor* references, int64_t k,
                                 const plait_knn_options* options, plait_array* distances,
                                 plait_array* indices);

// Networks

/// A trained network on one device. Several threads may run it, each with its own context.
typedef struct plait_opaque_network* plait_network;

/// The options of plait_network_load and plait_network_load_bytes.
typedef struct {
  uint32_t size;
  plait_dtype
      dtype;     ///< the type in which every layer computes; by default each has its saved type
  int32_t tf32;  ///< whether a GPU may round the factors of float32 convolutions to TF32
} plait_network_options;

/// What one of a network's results holds.
typedef struct {
  int64_t channels;
  int32_t
      level;  ///< 0 for the input's cells, more for those of a layer, -1 for pooled rows or a grid
  plait_dtype dtype;
} plait_network_result_info;

/// What a network's file says of its input and its results. Later releases may add members.
typedef struct {
  int32_t axes;
  int32_t column_count;
  int32_t class_count;
  int32_t result_count;
  int64_t channels;
  int64_t clouds;                ///< the only number of clouds that a run may have, or 0 for any
  const int64_t* stride;         ///< the step between the input's cells, on each axis
  const int64_t* spatial_shape;  ///< the end of the input's cells on each axis, or null
  const double* voxel_size;      ///< a voxel's edges in the order of the columns, or null
  const char* const* columns;    ///< the names of the columns of plait_network_run_points
  const char* const* classes;    ///< the names of the classes, in UTF-8
  const plait_network_result_info* results;
} plait_network_info;

/// The options of one run of a network.
typedef struct {
  uint32_t size;
  plait_dtype result_dtype;  ///< a floating type to which the results' features are converted
  const plait_tensor* batch_dims;
} plait_run_options;

/// One result of a run. The caller destroys its three arrays, of which the last two may be null.
typedef struct {
  plait_array features;     ///< [rows, C], or the pooled rows, or the dense grid
  plait_array coordinates;  ///< [rows, D]: each row's cell
  plait_array batch_dims;   ///< if there are coordinates, and the input had boundaries
} plait_network_result;

/// Loads the file that a compiled model's `save` wrote, and waits for the stream.
PLAIT_API plait_status plait_network_load(plait_context context, const char* path,
                                          const plait_network_options* options,
                                          plait_network* network);
/// Loads the `count` bytes of such a file, and keeps no reference to them.
PLAIT_API plait_status plait_network_load_bytes(plait_context context, const void* bytes,
                                                int64_t count, const plait_network_options* options,
                                                plait_network* network);
/// Gives a network's description, which is valid until the network is destroyed.
PLAIT_API plait_status plait_network_describe(plait_network network,
                                              const plait_network_info** info);
/// Runs a network on features, [N, C], at coordinates, [N, D], which lie on its device or on the
/// host. `results` has room for `capacity` entries, which must be at least its `result_count`.
PLAIT_API plait_status plait_network_run(plait_network network, plait_context context,
                                         const plait_tensor* features,
                                         const plait_tensor* coordinates,
                                         const plait_run_options* options, int32_t capacity,
                                         plait_network_result* results);
/// Voxelizes points as the file says, and runs the network on the voxels. `inverse`, which may be
/// null, gets each point's voxel or -1, as int64 [N].
PLAIT_API plait_status plait_network_run_points(plait_network network, plait_context context,
                                                const plait_tensor* points,
                                                const plait_run_options* options, int32_t capacity,
                                                plait_network_result* results,
                                                plait_array* inverse);
/// Destroys a network. It waits for the GPU, if the network is on one.
PLAIT_API plait_status plait_network_destroy(plait_network network);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using,performance-enum-size)

#endif
