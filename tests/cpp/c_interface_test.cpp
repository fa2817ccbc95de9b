// Tests of plait.h's functions, with good input and bad. Each checks that its handles are
// destroyed.
#include <thread>

#include "backend.hpp"
#include "c/call.hpp"
#include "network_files.hpp"

namespace plait::test {
namespace {

// The layouts are a promise to compiled programs. A struct of options may only grow past its size.
static_assert(sizeof(plait_tensor) == 48 && offsetof(plait_tensor, ndim) == 16 &&
              offsetof(plait_tensor, dtype) == 20 && offsetof(plait_tensor, strides) == 32);
static_assert(sizeof(plait_factors) == 32 && sizeof(plait_network_result) == 24 &&
              sizeof(plait_network_result_info) == 16);
static_assert(offsetof(plait_plan_options, order) == 16 &&
              offsetof(plait_async_options, user) == 24 &&
              offsetof(plait_sort_options, skip_validation) == 32 &&
              offsetof(plait_offset_options, dilation) == 16 &&
              offsetof(plait_query_options, skip_validation) == 24 &&
              offsetof(plait_knn_options, allowed) == 40 &&
              offsetof(plait_network_options, tf32) == 8 &&
              offsetof(plait_run_options, batch_dims) == 8 &&
              offsetof(plait_network_info, results) == 72);

constexpr plait_dtype int64{PLAIT_INT, 64, 1};
using Int32s = std::vector<int32_t>;

using Floats = std::vector<float>;

/// Whether a call gave `status`, with `words` in the thread's message.
testing::AssertionResult gives(plait_status got, const std::string& words,
                               plait_status status = PLAIT_ERROR_VALUE) {
  if (got == status && std::string(plait_last_error()).find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << got << ": " << plait_last_error();
}

/// Throws, and so fails the test, unless a call succeeded.
void ok(plait_status status) {
  if (status != PLAIT_OK) throw std::runtime_error(plait_last_error());
}

/// An array together with its plait_tensor, to which it converts.
class Operand {
 public:
  explicit Operand(Array from)
      : array(std::move(from)),
        tensor{array.mutable_data(),
               detail::c::to_c(array.device()),
               array.rank(),
               detail::c::to_c(array.dtype()),
               array.shape().begin(),
               nullptr,
               0} {}
  operator const plait_tensor*() const { return &tensor; }

  const Array array;
  const plait_tensor tensor;
};

class FromC : public OnBackend {
 protected:
  void SetUp() override {
    OnBackend::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    ok(context().device().is_cuda() ? plait_context_create_stream(0, 0, &handle)
                                    : plait_context_create_cpu(2, &handle));
  }
  void TearDown() override {
    ok(plait_context_destroy(handle));
    EXPECT_EQ(detail::c::live_handles(), 0);
    OnBackend::TearDown();
  }

  /// A result's values. It destroys the result.
  template <class T>
  std::vector<T> take(plait_array array) const {
    plait_tensor tensor;
    ok(plait_array_tensor(array, &tensor));
    std::vector<T> values = download<T>(detail::c::Call("take").view("tensor", &tensor));
    ok(plait_array_destroy(array));
    return values;
  }

  plait_context handle = nullptr;
};

// The interface is the same on every instruction set, so one of them stands for the CPU.
INSTANTIATE_TEST_SUITE_P(On, FromC, testing::Values(Backend::baseline, Backend::cuda),
                         name_of_backend);

TEST_P(FromC, CopiesAndFillsStridedTensors) {
  int64_t values[] = {0, 1, 2, 3, 4, 5, 6};
  const int64_t shape[] = {3, 2};
  const int64_t transposed[] = {1, 3};
  const plait_tensor host{values, {PLAIT_DEVICE_CPU, 0}, 2, int64, shape, transposed, 8};
  plait_array array = nullptr;
  plait_tensor tensor;
  ok(plait_array_create(handle, int64, 2, shape, &array));
  ok(plait_array_tensor(array, &tensor));
  plait_device device;
  ok(plait_device_of(tensor.data, &device));
  EXPECT_EQ(device.type, GetParam() == Backend::cuda ? PLAIT_DEVICE_CUDA : PLAIT_DEVICE_CPU);
  ok(plait_copy(handle, &host, &tensor));
  plait_tensor column = tensor;
  column.ndim = 1;
  ok(plait_fill_zeros(handle, &column));
  EXPECT_TRUE(gives(plait_copy(handle, &column, &tensor), "to must have shape"));
  ok(plait_device_synchronize(device));

  Ints back(6);
  const plait_tensor packed{back.data(), host.device, 2, int64, shape, nullptr, 0};
  ok(plait_copy(handle, &tensor, &packed));
  EXPECT_EQ(back, (Ints{0, 4, 0, 5, 0, 6}));
  ok(plait_context_destroy(std::exchange(handle, nullptr)));
  EXPECT_EQ(take<int64_t>(array), back) << "an array outlives its context";
}

TEST_P(FromC, RefusesTensorsThatDescribeNoArray) {
  const Operand good(upload(Floats{1, 2}, {2}));
  const auto fill = [&](auto member, auto value) {
    plait_tensor tensor = good.tensor;
    tensor.*member = value;
    return plait_fill_zeros(handle, &tensor);
  };
  const int64_t odd[] = {-1, 0, INT64_MAX};
  EXPECT_TRUE(gives(plait_fill_zeros(handle, nullptr), "tensor must not be a null pointer"));
  EXPECT_TRUE(gives(fill(&plait_tensor::data, nullptr), "data is null"));
  EXPECT_TRUE(gives(fill(&plait_tensor::shape, nullptr), "tensor->shape must not be"));
  EXPECT_TRUE(gives(fill(&plait_tensor::shape, odd), "must not be negative"));
  EXPECT_TRUE(gives(fill(&plait_tensor::shape, odd + 2), "over the limit"));
  EXPECT_TRUE(gives(fill(&plait_tensor::strides, odd + 1), "must not overlap itself"));
  EXPECT_TRUE(gives(fill(&plait_tensor::ndim, -1), "ndim must be from 0 to 64"));
  EXPECT_TRUE(gives(fill(&plait_tensor::ndim, 65), "ndim must be from 0 to 64"));
  EXPECT_TRUE(gives(fill(&plait_tensor::byte_offset, 2), "aligned to 4"));
  EXPECT_TRUE(gives(fill(&plait_tensor::device, plait_device{}), "device type 0"));
  EXPECT_TRUE(
      gives(fill(&plait_tensor::device, plait_device{PLAIT_DEVICE_CUDA, 77}), "same device"));
  for (const plait_dtype dtype : {plait_dtype{}, {PLAIT_FLOAT, 8, 1}, {PLAIT_FLOAT, 32, 4}}) {
    EXPECT_TRUE(
        gives(fill(&plait_tensor::dtype, dtype), "a type that Plait knows", PLAIT_ERROR_TYPE));
  }
  EXPECT_EQ(download<float>(good.array), (Floats{1, 2}));

  auto* array = reinterpret_cast<plait_array>(handle);
  EXPECT_TRUE(gives(plait_array_destroy(array), "a handle of another kind"));
  EXPECT_TRUE(gives(plait_array_create(handle, int64, 1, odd + 2, &array), "does not fit",
                    PLAIT_ERROR_MEMORY));
  EXPECT_EQ(array, nullptr);
}

/// Calls a function with zeros and null pointers.
template <class... Arguments>
plait_status with_nulls(plait_status (*function)(Arguments...)) {
  return function(Arguments{}...);
}

TEST(FromCAlone, NullArgumentsGiveAStatus) {
  const auto expect = [](plait_status status, auto... functions) {
    EXPECT_EQ(Int32s{with_nulls(functions)...}, Int32s(sizeof...(functions), status));
  };
  expect(PLAIT_ERROR_VALUE, plait_version, plait_cuda_device_count, plait_device_of,
         plait_device_synchronize, plait_context_create_cpu, plait_context_create_cuda,
         plait_context_create_stream, plait_context_stream, plait_context_synchronize,
         plait_context_notify, plait_array_create, plait_array_tensor, plait_copy, plait_fill_zeros,
         plait_permute, plait_plan_create, plait_plan_extent_b, plait_plan_execute,
         plait_plan_execute_async, plait_completion_wait, plait_completion_done, plait_token_create,
         plait_token_cancel, plait_arg_sort_coordinates, plait_kernel_offsets,
         plait_query_sorted_index_with_offsets, plait_knn, plait_network_load,
         plait_network_load_bytes, plait_network_describe, plait_network_run,
         plait_network_run_points);
  expect(PLAIT_OK, plait_context_destroy, plait_array_destroy, plait_plan_destroy,
         plait_completion_destroy, plait_token_destroy, plait_network_destroy);
}

TEST(FromCAlone, EachThreadHasItsOwnMessage) {
  plait_context context = nullptr;
  const plait_status status = plait_context_create_cpu(-1, &context);
  std::thread([&] {
    EXPECT_STREQ(plait_last_error(), "");
    EXPECT_TRUE(gives(plait_context_create_cuda(99, nullptr, &context), "cannot use a GPU"));
  }).join();
  EXPECT_TRUE(gives(status, "threads must not be negative"));
}

TEST(FromCAlone, OptionsOfALaterReleaseWorkWhileTheirNewMembersAreZero) {
  struct {
    plait_offset_options known;
    int64_t later;
  } options{};
  const int64_t size = 3;
  plait_array offsets = nullptr;
  const auto call = [&] { return plait_kernel_offsets(1, &size, &options.known, &offsets); };
  EXPECT_TRUE(gives(call(), "options->size must be"));
  options.known.size = sizeof options;
  ok(call());
  ok(plait_array_destroy(offsets));
  EXPECT_TRUE(gives(plait_array_destroy(offsets), "has been destroyed"));
  options.later = 1;
  EXPECT_TRUE(gives(call(), "a later release"));
}

TEST_P(FromC, SortsAndMapsClouds) {
  const Operand cells(upload({4, 0, 2, 0}, DType::int32, {4, 1}));
  const Operand clouds(upload({0, 3, 4}));
  const int64_t limits[] = {0, 4, 3, 2};
  plait_sort_options sorting{sizeof sorting, int64, clouds, limits, limits + 1, 0};
  plait_array result = nullptr;
  ok(plait_arg_sort_coordinates(handle, cells, &sorting, &result));
  EXPECT_EQ(take<int64_t>(result), (Ints{1, 2, 0, 3}));
  sorting.high = nullptr;
  EXPECT_TRUE(gives(plait_arg_sort_coordinates(handle, cells, &sorting, &result), "high must not"));
  sorting.high = limits + 2;
  EXPECT_TRUE(gives(plait_arg_sort_coordinates(handle, cells, &sorting, &result), "bounds"));

  const plait_offset_options spacing{sizeof spacing, PLAIT_LAYOUT_MINKOWSKI, limits + 3, nullptr};
  plait_array taps = nullptr;
  plait_tensor offsets;
  ok(plait_kernel_offsets(1, limits + 3, &spacing, &taps));
  ok(plait_array_tensor(taps, &offsets));
  const Operand sorted(upload({0, 2, 4, 6}, DType::int32, {4, 1}));
  const plait_query_options query{sizeof query, int64, clouds, clouds, 0};
  ok(plait_query_sorted_index_with_offsets(handle, sorted, sorted, &offsets, &query, &result));
  EXPECT_EQ(take<int64_t>(result), (Ints{0, 1, 2, 3, 1, 2, -1, -1}));
  EXPECT_TRUE(
      gives(plait_query_sorted_index_with_offsets(handle, cells, cells, &offsets, nullptr, &result),
            "sorted"));
  ok(plait_array_destroy(taps));
}

TEST_P(FromC, FindsNeighbors) {
  const Operand points(upload(Floats{0, 3, 5, 6, 9}, {5, 1}));
  const Operand clouds(upload({0, 3, 5}));
  const bool flags[] = {true, false, true, true, true};
  const Operand allowed(Array::copy_of(context(), View(flags, {5})));
  plait_knn_options options{sizeof options,
                            PLAIT_METRIC_EUCLIDEAN,
                            PLAIT_KNN_INSERTION,
                            1,
                            {PLAIT_INT, 32, 1},
                            0,
                            clouds,
                            clouds,
                            allowed};
  plait_array distances = nullptr;
  plait_array indices = nullptr;
  ok(plait_knn(handle, points, points, 1, &options, &distances, &indices));
  EXPECT_EQ(take<float>(distances), (Floats{5, 2, 5, 3, 3}));
  EXPECT_EQ(take<int32_t>(indices), (Int32s{2, 2, 0, 4, 3}));
  EXPECT_TRUE(gives(plait_knn(handle, points, points, 0, nullptr, &distances, &indices), "k must"));
  options.metric = PLAIT_METRIC_INNER_PRODUCT;
  ok(plait_knn(handle, points, points, 1, &options, &distances, &indices));
  EXPECT_EQ(take<float>(distances), (Floats{0, 15, 0, 54, 54}));
  EXPECT_EQ(take<int32_t>(indices), (Int32s{2, 2, 0, 4, 3}));
  options.metric = 257;
  EXPECT_TRUE(
      gives(plait_knn(handle, points, points, 1, &options, &distances, &indices), "metric must"));
}

TEST_P(FromC, RunsANetworkAsCppDoes) {
  const std::string file = every_layer().bytes();
  const auto size = std::ssize(file);
  plait_network network = nullptr;
  EXPECT_TRUE(
      gives(plait_network_load(handle, "/no/such/file", nullptr, &network), "/no/such/file"));
  EXPECT_TRUE(
      gives(plait_network_load_bytes(handle, file.data(), -1, nullptr, &network), "negative"));
  EXPECT_EQ(plait_network_load_bytes(handle, file.data(), size - 1, nullptr, &network),
            PLAIT_ERROR_VALUE);
  ok(plait_network_load_bytes(handle, file.data(), size, nullptr, &network));
  const Network reference = load(context(), file);
  const plait_network_info* info = nullptr;
  ok(plait_network_describe(network, &info));
  EXPECT_EQ(std::vector<std::string>(info->columns, info->columns + info->column_count),
            reference.info().columns);
  EXPECT_EQ(std::vector(info->voxel_size, info->voxel_size + info->axes),
            reference.info().voxel_size);

  const Operand points(upload(Floats{1, 2, 3, 4, 5, 6, 7, 8, 2, 1, 0, 9}, {3, 4}));
  const Operand clouds(upload({0, 2, 3}));
  const plait_run_options options{sizeof options, {PLAIT_FLOAT, 32, 1}, clouds};
  const PointResults expected =
      reference.run_points(context(), points.array, {clouds.array, DType::float32});
  const int count = info->result_count;
  std::vector<plait_network_result> results(count);
  plait_array inverse = nullptr;
  EXPECT_TRUE(gives(plait_network_run_points(network, handle, points, &options, count - 1,
                                             results.data(), &inverse),
                    "results is too short"));
  EXPECT_TRUE(
      gives(plait_network_run(network, handle, points, points, nullptr, count, results.data()),
            "coordinates must have shape"));
  ok(plait_network_run_points(network, handle, points, &options, count, results.data(), &inverse));
  ok(plait_network_destroy(network));
  EXPECT_EQ(take<int64_t>(inverse), integers(expected.inverse));
  for (int i = 0; const NetworkResult& wanted : expected.results) {
    const plait_network_result& got = results.at(i++);
    EXPECT_EQ(take<float>(got.features), download<float>(wanted.features));
    EXPECT_EQ(got.coordinates != nullptr, wanted.coordinates.has_value());
    EXPECT_EQ(got.batch_dims != nullptr, wanted.batch_dims.has_value());
    ok(plait_array_destroy(got.coordinates));
    ok(plait_array_destroy(got.batch_dims));
  }
}

// Permutation

constexpr int64_t extents[] = {2, 3};
constexpr int32_t ij[] = {0, 1};
constexpr int32_t ji[] = {1, 0};

plait_plan transpose() {
  plait_plan plan = nullptr;
  ok(plait_plan_create(2, extents, ij, ji, nullptr, &plan));
  return plan;
}

TEST_P(FromC, PermutesInOneCallOrByAPlan) {
  const Operand a(upload(std::vector<uint8_t>{1, 4, 9, 16, 25, 36}, {2, 3}));
  const Operand b(upload(Floats(6, 100), {3, 2}));
  const plait_factors factors{{2, 0}, {0.5, 0}};
  ok(plait_permute(handle, a, ji, PLAIT_OP_SQRT, &factors, b));
  EXPECT_EQ(download<float>(b.array), (Floats{52, 58, 54, 60, 56, 62}));
  EXPECT_TRUE(gives(plait_permute(handle, a, ji, 257, nullptr, b), "the number 257"));
  EXPECT_TRUE(gives(plait_permute(handle, a, nullptr, 0, nullptr, b), "axes must not"));

  const plait_plan_options options{sizeof options, a.tensor.dtype, b.tensor.dtype, PLAIT_OP_NEG,
                                   PLAIT_ROW_MAJOR};
  plait_plan plan = nullptr;
  ok(plait_plan_create(2, extents, ij, ji, &options, &plan));
  int32_t ndim = 0;
  const int64_t* extent_b = nullptr;
  ok(plait_plan_extent_b(plan, &ndim, &extent_b));
  EXPECT_EQ(Ints(extent_b, extent_b + ndim), (Ints{3, 2}));
  const Operand flat(upload(Floats(7), {7}));
  ok(plait_plan_execute(plan, handle, a, nullptr, flat));
  EXPECT_EQ(download<float>(flat.array), (Floats{-1, -16, -4, -25, -9, -36, 0}));
  ok(plait_plan_destroy(plan));
}

TEST_P(FromC, BadPlansAndOperandsLeaveTheOutputAlone) {
  plait_plan plan = nullptr;
  const int32_t twice[] = {1, 1};
  EXPECT_TRUE(gives(plait_plan_create(2, extents, ij, twice, nullptr, &plan), "is repeated"));
  EXPECT_TRUE(gives(plait_plan_create(2, nullptr, ij, ji, nullptr, &plan), "extent_a must not"));
  plan = transpose();
  const Operand a(upload(Floats(6, 1), {6}));
  const Operand b(upload(Floats(6, 7), {6}));
  const Operand few(upload(Floats(5), {5}));
  plait_completion completion = nullptr;
  const auto refuses = [&](const plait_tensor* input, const char* words) {
    EXPECT_TRUE(gives(plait_plan_execute(plan, handle, input, nullptr, b), words));
    EXPECT_TRUE(gives(
        plait_plan_execute_async(plan, handle, input, nullptr, b, nullptr, &completion), words));
  };
  refuses(nullptr, "a must not be a null pointer");
  refuses(few, "a is too short");
  refuses(b, "must not overlap");
  ok(plait_plan_destroy(plan));
  plait_plan next = transpose();
  refuses(a, "plan has been destroyed");
  ok(plait_plan_destroy(next));
  EXPECT_EQ(download<float>(b.array), Floats(6, 7));
}

void record(plait_status status, void* statuses) {
  static_cast<Int32s*>(statuses)->push_back(status);
}

TEST_P(FromC, AsynchronousCallsRunInOrderUnlessCancelled) {
  const Operand a(upload(Floats{1, 2, 3, 4, 5, 6}, {6}));
  const Operand b(upload(Floats(6), {6}));
  plait_plan plan = transpose();
  Int32s statuses;
  plait_async_options options{sizeof options, nullptr, record, &statuses};
  ok(plait_token_create(&options.token));
  const plait_factors doubling{{1, 0}, {2, 0}};
  plait_completion completion = nullptr;
  ok(plait_plan_execute_async(plan, handle, a, &doubling, b, &options, nullptr));
  ok(plait_plan_execute_async(plan, handle, a, &doubling, b, &options, &completion));
  ok(plait_completion_wait(completion));
  int32_t done = 0;
  ok(plait_completion_done(completion, &done));
  EXPECT_EQ(done, 1);
  ok(plait_completion_destroy(completion));

  ok(plait_token_cancel(options.token));
  EXPECT_TRUE(gives(plait_plan_execute_async(plan, handle, a, nullptr, b, &options, &completion),
                    "cancelled", PLAIT_CANCELLED));
  EXPECT_EQ(completion, nullptr);
  ok(plait_context_notify(handle, record, &statuses));
  ok(plait_context_synchronize(handle));
  EXPECT_EQ(statuses, Int32s(3, PLAIT_OK));
  EXPECT_EQ(download<float>(b.array), (Floats{3, 9, 15, 6, 12, 18}));
  ok(plait_token_destroy(options.token));
  ok(plait_plan_destroy(plan));
}

TEST(FromCAlone, ATokenCancelsWorkThatStillWaitsOnTheCpu) {
  plait_context context = nullptr;
  ok(plait_context_create_cpu(1, &context));
  std::atomic<bool> open = false;
  ok(plait_context_notify(
      context,
      [](plait_status, void* gate) {
        while (!*static_cast<std::atomic<bool>*>(gate)) std::this_thread::yield();
      },
      &open));
  const Floats values(6, 1);
  const Floats zeros(6);
  const Operand a(Array::copy_of(Context::cpu(), View(values.data(), {6})));
  const Operand b(Array::copy_of(Context::cpu(), View(zeros.data(), {6})));
  plait_plan plan = transpose();
  Int32s statuses;
  plait_async_options options{sizeof options, nullptr, record, &statuses};
  ok(plait_token_create(&options.token));
  plait_completion completion = nullptr;
  ok(plait_plan_execute_async(plan, context, a, nullptr, b, &options, &completion));
  int32_t done = 1;
  ok(plait_completion_done(completion, &done));
  EXPECT_EQ(done, 0);
  ok(plait_token_cancel(options.token));
  ok(plait_token_destroy(options.token));
  ok(plait_plan_destroy(plan));
  open = true;
  EXPECT_TRUE(gives(plait_completion_wait(completion), "cancelled", PLAIT_CANCELLED));
  EXPECT_EQ(statuses, Int32s{PLAIT_CANCELLED});
  EXPECT_EQ(Floats(b.array.data<float>(), b.array.data<float>() + 6), zeros);
  ok(plait_completion_destroy(completion));
  ok(plait_context_destroy(context));
}

}  // namespace
}  // namespace plait::test
