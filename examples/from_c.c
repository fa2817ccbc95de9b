// Plait from C99: a permutation, a kernel map, nearest neighbours and, given its file, a network.
// It runs on the first GPU, or else on the CPU, and checks its own results.
//
//   cc -std=c99 from_c.c $(pkg-config --cflags --libs plait) && ./a.out [network.plait]
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const plait_dtype float32 = {PLAIT_FLOAT, 32, 1};
static const plait_dtype int32 = {PLAIT_INT, 32, 1};
static const plait_device host = {PLAIT_DEVICE_CPU, 0};

static void expect(int holds, const char* otherwise) {
  if (holds) return;
  fprintf(stderr, "%s\n", otherwise);
  exit(1);
}

static void check(plait_status status) { expect(status == PLAIT_OK, plait_last_error()); }

static plait_tensor tensor_of(plait_array array) {
  plait_tensor tensor;
  check(plait_array_tensor(array, &tensor));
  return tensor;
}

/// Copies a matrix to a new array on the context's device.
static plait_array upload(plait_context context, void* values, plait_dtype dtype, int64_t rows,
                          int64_t columns) {
  const int64_t shape[] = {rows, columns};
  plait_array array = NULL;
  check(plait_array_create(context, dtype, 2, shape, &array));
  const plait_tensor from = {values, host, 2, dtype, shape, NULL, 0};
  const plait_tensor to = tensor_of(array);
  check(plait_copy(context, &from, &to));
  return array;
}

/// Copies an array to the host, where there must be room for it, and destroys it.
static void take(plait_context context, plait_array array, void* values) {
  const plait_tensor from = tensor_of(array);
  const plait_tensor to = {values, host, from.ndim, from.dtype, from.shape, NULL, 0};
  check(plait_copy(context, &from, &to));
  check(plait_array_destroy(array));
}

static void add_a_transpose(plait_context context) {
  float a_values[] = {1, 2, 3, 4, 5, 6};
  float b_values[] = {10, 10, 10, 20, 20, 20};
  plait_array a_array = upload(context, a_values, float32, 2, 3);
  plait_array b_array = upload(context, b_values, float32, 3, 2);
  const plait_tensor a = tensor_of(a_array);
  const plait_tensor b = tensor_of(b_array);

  plait_plan plan = NULL;
  check(plait_plan_create(2, a.shape, (int32_t[]){'i', 'j'}, (int32_t[]){'j', 'i'}, NULL, &plan));
  const plait_factors factors = {.alpha = {2, 0}, .beta = {1, 0}};
  check(plait_plan_execute(plan, context, &a, &factors, &b));
  check(plait_plan_destroy(plan));
  expect(plait_plan_execute(plan, context, &a, NULL, &b) == PLAIT_ERROR_VALUE,
         "a destroyed plan ran");

  take(context, b_array, b_values);
  check(plait_array_destroy(a_array));
  const float expected[] = {12, 18, 14, 30, 26, 32};
  for (int i = 0; i < 6; ++i) expect(b_values[i] == expected[i], "the permutation is wrong");
}

static void map_a_kernel(plait_context context) {
  int32_t cells[3][2] = {{4, 1}, {0, 0}, {4, 0}};
  plait_array unsorted = upload(context, cells, int32, 3, 2);
  plait_tensor coordinates = tensor_of(unsorted);
  plait_array result = NULL;
  int32_t order[3];
  check(plait_arg_sort_coordinates(context, &coordinates, NULL, &result));
  take(context, result, order);
  check(plait_array_destroy(unsorted));

  int32_t rows[3][2];
  for (int i = 0; i < 3; ++i) memcpy(rows[i], cells[order[i]], sizeof rows[i]);
  plait_array sorted = upload(context, rows, int32, 3, 2);
  plait_array taps = NULL;
  check(plait_kernel_offsets(2, (int64_t[]){1, 3}, NULL, &taps));
  coordinates = tensor_of(sorted);
  const plait_tensor offsets = tensor_of(taps);
  int32_t map[3][3];
  check(plait_query_sorted_index_with_offsets(context, &coordinates, &coordinates, &offsets, NULL,
                                              &result));
  take(context, result, map);
  check(plait_array_destroy(sorted));
  check(plait_array_destroy(taps));
  const int32_t expected[3][3] = {{-1, -1, 1}, {0, 1, 2}, {-1, 2, -1}};
  expect(memcmp(map, expected, sizeof map) == 0, "the kernel map is wrong");
}

static void find_neighbors(plait_context context) {
  float values[3][2] = {{0, 0}, {3, 4}, {3, 5}};
  plait_array array = upload(context, values, float32, 3, 2);
  const plait_tensor points = tensor_of(array);
  const plait_knn_options options = {
      .size = sizeof options, .metric = PLAIT_METRIC_EUCLIDEAN, .exclude_self = 1};
  plait_array distances = NULL;
  plait_array indices = NULL;
  check(plait_knn(context, &points, &points, 1, &options, &distances, &indices));
  float distance[3];
  int64_t nearest[3];
  take(context, distances, distance);
  take(context, indices, nearest);
  check(plait_array_destroy(array));
  expect(distance[0] == 5 && nearest[0] == 1 && nearest[1] == 2, "the neighbours are wrong");
}

/// Runs a network on one cell at the origin, whose features are zero.
static void run_a_network(plait_context context, const char* path) {
  plait_network network = NULL;
  const plait_network_info* info = NULL;
  check(plait_network_load(context, path, NULL, &network));
  check(plait_network_describe(network, &info));
  int32_t cell[8] = {0};
  float zero = 0;
  const plait_tensor coordinates = {cell, host, 2, int32, (int64_t[]){1, info->axes}, NULL, 0};
  const plait_tensor features = {
      &zero, host, 2, float32, (int64_t[]){1, info->channels}, (int64_t[]){0, 0}, 0};

  plait_network_result results[16];
  check(plait_network_run(network, context, &features, &coordinates, NULL, 16, results));
  expect(tensor_of(results[0].features).shape[1] == info->results[0].channels,
         "the network's result is wrong");
  for (int i = 0; i < info->result_count; ++i) {
    check(plait_array_destroy(results[i].features));
    check(plait_array_destroy(results[i].coordinates));
    check(plait_array_destroy(results[i].batch_dims));
  }
  check(plait_network_destroy(network));
}

int main(int count, char** arguments) {
  int32_t gpus = 0;
  plait_context context = NULL;
  check(plait_cuda_device_count(&gpus));
  check(gpus > 0 ? plait_context_create_stream(0, 0, &context)
                 : plait_context_create_cpu(0, &context));
  add_a_transpose(context);
  map_a_kernel(context);
  find_neighbors(context);
  if (count > 1) run_a_network(context, arguments[1]);
  check(plait_context_destroy(context));
  printf("Plait works from C, on the %s.\n", gpus > 0 ? "GPU" : "CPU");
  return 0;
}
