#include "plait/embedsom.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backend.hpp"
#include "embedsom/cuda/plan.hpp"
#include "embedsom/kernels.hpp"

namespace plait::test {
namespace {

using Floats = std::vector<float>;

Floats uniform(int64_t count, unsigned seed, float scale = 1) {
  std::mt19937 random(seed);
  Floats values(count);
  for (float& value : values) value = static_cast<float>(random() >> 8) * 0x1p-24F * scale;
  return values;
}

/// Points and a map, with the projection's definition written out in long double.
struct Scene {
  int64_t dims;
  int64_t axes;
  Floats points;
  Floats landmarks;
  Floats layout;

  int64_t count() const { return std::ssize(points) / dims; }
  int64_t marks() const { return std::ssize(landmarks) / dims; }

  static Scene random(int64_t count, int64_t marks, int64_t dims, int64_t axes) {
    Scene scene{dims, axes, uniform(count * dims, 1), uniform(marks * dims, 2), {}};
    const auto side = static_cast<int64_t>(std::ceil(std::pow(marks, 1.0 / double(axes))));
    for (int64_t i = 0; i < marks; ++i) {
      for (int64_t axis = 0, rest = i; axis < axes; ++axis, rest /= side) {
        scene.layout.push_back(static_cast<float>(rest % side));
      }
    }
    return scene;
  }

  using Real = long double;
  using Reals = std::vector<Real>;

  Reals scores(const Reals& r, int k, Real boost) const {
    const auto weighted = [&](const auto& term) {
      Real sum = 0;
      for (size_t i = 0; i < r.size(); ++i) sum += term(r[i]) / Real(i + 1);
      return sum;
    };
    const Real total = weighted([](Real) { return 1.0L; });
    const Real mean = weighted([](Real x) { return x; }) / total;
    const Real sigma = std::sqrt(weighted([&](Real x) { return (x - mean) * (x - mean); }) / total);
    Reals s(k);
    for (int i = 0; i < k; ++i) {
      const Real fade = k < marks() ? 1 - std::exp(10 * (r[i] / r.back() - 1)) : 1;
      s[i] = std::exp(boost * (mean - r[i]) / sigma) * fade;
    }
    return s;
  }

  Reals place(int64_t row, int k, Real boost, Real adjust) const {
    const float* x = &points[row * dims];
    std::vector<std::pair<float, int64_t>> near(marks());
    for (int64_t j = 0; j < marks(); ++j) {
      near[j] = {detail::neighbors::squared_distance(x, &landmarks[j * dims], int(dims)), j};
    }
    std::ranges::sort(near);
    Reals r(std::min<int64_t>(k + 1, marks()));
    for (size_t i = 0; i < r.size(); ++i) r[i] = std::sqrt(near[i].first);
    const Reals s = scores(r, k, boost);

    std::vector<Reals> a(axes, Reals(axes + 1));  // the last column is the right-hand side
    for (int i = 0; i < k; ++i) {
      const float* from = &landmarks[near[i].second * dims];
      const float* start = &layout[near[i].second * axes];
      for (int p = 0; p < axes; ++p) {
        a[p][p] += 1e-5L * s[i];
        a[p][axes] += 1e-5L * s[i] * start[p];
      }
      for (int j = i + 1; j < k; ++j) {
        Real uu = 0;
        Real xu = 0;
        for (int c = 0; c < dims; ++c) {
          const Real u = Real(landmarks[near[j].second * dims + c]) - from[c];
          uu += u * u;
          xu += u * (Real(x[c]) - from[c]);
        }
        Real h[3];
        for (int p = 0; p < axes; ++p) h[p] = Real(layout[near[j].second * axes + p]) - start[p];
        const Real hh = std::inner_product(h, h + axes, h, 0.0L);
        if (uu == 0 || hh < 1e-10L) continue;
        const Real t = xu / uu;
        const Real c =
            s[i] * s[j] *
            std::exp(double(-adjust * std::log(double(1 + hh)) - (t - 0.5L) * (t - 0.5L)));
        for (int p = 0; p < axes; ++p) {
          for (int q = 0; q < axes; ++q) a[p][q] += c * h[p] * h[q] / hh;
          a[p][axes] += c * (t + std::inner_product(h, h + axes, start, 0.0L) / hh) * h[p];
        }
      }
    }
    for (int p = 0; p < axes; ++p) {
      for (int q = 0; q < axes; ++q) {
        const Real factor = q == p ? 0 : a[q][p] / a[p][p];
        for (int c = 0; c <= axes; ++c) a[q][c] -= factor * a[p][c];
      }
    }
    Reals y(axes);
    for (int p = 0; p < axes; ++p) y[p] = a[p][axes] / a[p][p];
    return y;
  }
};

class EmbedSom : public OnBackend {
 protected:
  Floats embed(const Scene& scene, const EmbedSomOptions& options) const {
    return download<float>(embedsom(context(), upload(scene.points, {scene.count(), scene.dims}),
                                    upload(scene.landmarks, {scene.marks(), scene.dims}),
                                    upload(scene.layout, {scene.marks(), scene.axes}), options));
  }

  void expect_definition(const Scene& scene, int k, double boost = 0.37, double adjust = 1) const {
    if (left_out(3)) return;
    const Floats got = embed(scene, {k, boost, adjust});
    for (int64_t row = 0; row < scene.count(); ++row) {
      const Scene::Reals wanted = scene.place(row, k, boost, adjust);
      for (int axis = 0; axis < scene.axes; ++axis) {
        ASSERT_NEAR(got[row * scene.axes + axis], double(wanted[axis]), 2e-4)
            << "row " << row << ", k " << k << ", " << scene.marks() << " landmarks";
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(On, EmbedSom,
                         testing::Values(Backend::baseline, Backend::avx2, Backend::avx512,
                                         Backend::cuda),
                         name_of_backend);

const Floats five = {0, 0, 1, 0, 0, 1, 1, 1, 3, 3};

TEST_P(EmbedSom, GivesTheWorkedExample) {
  const Floats got = embed({2, 2, {0.25F, 0.5F}, five, five}, {.k = 4});
  EXPECT_NEAR(got[0], 0.250006, 1e-6);
  EXPECT_NEAR(got[1], 0.5, 1e-6);
}

// Between them, these give every team size of the GPU's plan, with the table resident and not.
TEST_P(EmbedSom, FollowsTheDefinition) {
  for (const int axes : {2, 3}) {
    for (const int k : {5, 6, 7, 8, 17, 35, 36})
      expect_definition(Scene::random(67, 36, 7, axes), k);
    expect_definition(Scene::random(131, 256, 16, axes), 17, 2, 0.2);
    expect_definition(Scene::random(35, 256, 3, axes), 40, 1, 0);
    expect_definition(Scene::random(67, 401, 5, axes), 9);
    expect_definition(Scene::random(19, 401, 12, axes), 63);
    expect_definition(Scene::random(3, 401, 4, axes), 150);
    expect_definition(Scene::random(2, 401, 2, axes), 300);
  }
  expect_definition(Scene::random(65, 9, 1, 2), 4);
  expect_definition(Scene::random(5, 2100, 3, 2), 12);  // too few points for a table
}

TEST_P(EmbedSom, IsAccurateWhereFloat32Cancels) {
  Scene far = Scene::random(100, 64, 7, 2);
  for (const float scale : {10.0F, 10.0F, 10.0F}) {
    for (float& value : far.points) value *= scale;
    expect_definition(far, 9);
  }

  Scene twins = Scene::random(100, 32, 3, 2);
  for (int i = 0; i < 48; ++i) twins.landmarks[48 + i] = twins.landmarks[i];
  expect_definition(twins, 9);
  for (int i = 0; i < 48; ++i) twins.landmarks[48 + i] += std::ldexp(1.0F, -8 - i / 3);
  twins.points.insert(twins.points.end(), twins.landmarks.begin(), twins.landmarks.end());
  expect_definition(twins, 9);

  // The second knot has more close pairs than a GPU thread can queue.
  for (const int tied : {12, 96}) {
    Scene knot = Scene::random(20, tied + 4, 12, 2);
    const Floats noise = uniform(int64_t{tied} * 12, 5, 3e-7F);
    for (int i = 12; i < tied * 12; ++i) knot.landmarks[i] = knot.landmarks[i % 12] + noise[i];
    expect_definition(knot, tied + 4);
  }

  Scene line = Scene::random(100, 20, 4, 2);
  for (int i = 0; i < 40; ++i) line.layout[i] = 100 + float(i >> 2) * (i % 2 == 0 ? 0.3F : 0.7F);
  expect_definition(line, 6);

  expect_definition(Scene::random(200, 64, 7, 2), 9, 7.4);
  expect_definition(Scene::random(200, 64, 7, 3), 9, 12);
}

TEST_P(EmbedSom, EqualDistancesGiveTheMeanPosition) {
  const Floats layout = {0, 0, 1, 0, 5, 1, 2, 7, 9, 9};
  const Floats ring = {5, 0, 3, 4, -4, 3, 0, -5, -3, -4};
  EXPECT_EQ(embed({2, 2, {0, 0}, ring, layout}, {.k = 4}), (Floats{2, 2}));
  EXPECT_EQ(embed({2, 2, {0, 0}, ring, layout}, {.k = 99}), (Floats{3.4F, 3.4F}));
  EXPECT_EQ(embed({2, 2, {1, 1, 2, 5}, Floats(10, 1), layout}, {.k = 4}), Floats(4, 2));
  EXPECT_EQ(embed({2, 2, {1e12F, 1e12F, 3e38F, 0}, ring, layout}, {.k = 4}), Floats(4, 2));
}

TEST_P(EmbedSom, OnlyAPointThatIsNotFiniteGetsNan) {
  Scene scene = Scene::random(70, 30, 3, 2);
  const Floats clean = embed(scene, {});
  scene.points[3 * 5 + 1] = NAN;
  scene.points[3 * 69 + 2] = -INFINITY;
  const Floats got = embed(scene, {});
  for (int i = 0; i < 140; ++i) {
    EXPECT_TRUE(i / 2 == 5 || i / 2 == 69 ? std::isnan(got[i]) : got[i] == clean[i]) << i;
  }
}

TEST_P(EmbedSom, IsFiniteAtAnyScale) {
  for (const float data : {1e-30F, 1e-20F, 1.0F, 2e19F, 3e19F, 1e38F}) {
    for (const float layout : {1e-20F, 1.0F, 1e30F}) {
      for (const double boost : {0.0, 20.0, 1e3, 1e300}) {
        if (left_out(13)) continue;
        const Scene scene{3, 3, uniform(120, 1, data), uniform(60, 2, data),
                          uniform(60, 3, layout)};
        for (const float value : embed(scene, {7, boost, boost})) {
          ASSERT_TRUE(std::isfinite(value)) << data << " " << layout << " " << boost;
        }
      }
    }
  }
}

TEST_P(EmbedSom, ChunksOfHostPointsChangeNothing) {
  const Scene scene = Scene::random(1003, 40, 6, 2);
  const Floats whole = embed(scene, {});
  const View points(scene.points.data(), {1003, 6});
  const View landmarks(scene.landmarks.data(), {40, 6});
  const View layout(scene.layout.data(), {40, 2});
  const detail::Operation op(context(), "test");
  Floats parts(whole.size());
  const View out(parts.data(), {1003, 2});
  detail::som::embed(op, points, landmarks, layout, &out, {}, {2400, 1000});
  EXPECT_EQ(parts, whole);

  const View reversed(&scene.points[6012], DType::float32, {1003, 6}, {-6, 1}, Device::cpu());
  parts = download<float>(detail::som::embed(op, reversed, landmarks, layout, nullptr, {}, {2400}));
  for (int i = 0; i < 2006; ++i) ASSERT_EQ(parts[i], whole[(1002 - i / 2) * 2 + i % 2]) << i;
  EXPECT_TRUE(refuses("positions must have shape", [&] {
    embedsom_into(context(), points, landmarks, layout, View(parts.data(), {1002, 2}));
  }));
}

TEST_P(EmbedSom, TrainingIsTheSameOnEveryDeviceAndInChunks) {
  Floats values = uniform(15000, 4);
  for (int row = 0; row < 3000; row += 7) values[row * 5 + 2] = NAN;
  const View host(values.data(), {3000, 5});
  const Array points = upload(values, {3000, 5});
  const detail::Operation op(context(), "test");
  for (const int64_t epochs : {0, 3}) {
    const SomOptions options{.epochs = epochs, .seed = 9};
    const Som wanted = train_som(Context::cpu(1), host, {3, 2, 2}, options);
    for (const Som& som : {train_som(context(), points, {3, 2, 2}, options),
                           detail::som::train(op, host, {3, 2, 2}, options, {4000, 700})}) {
      const Floats got = download<float>(som.landmarks);
      for (int i = 0; i < 60; ++i) ASSERT_NEAR(got[i], wanted.landmarks.data<float>()[i], 1e-7);
      EXPECT_EQ(download<float>(som.layout)[3 * 10 + 2], 1);
    }
  }
}

PLAIT_TEST_ON_CUDA(LargeSom);

TEST_P(LargeSom, CountsPast2To24) {
  const Array value = upload(Floats{0.1F}, {1});
  const View points(value.data(), DType::float32, {brief() ? 4000 : 40'000'000, 1}, {0, 1},
                    value.device());
  const Som som = train_som(context(), points, {1, 2}, {.epochs = 1});
  EXPECT_EQ(download<float>(som.landmarks), Floats(2, 0.1F));
}

TEST(EmbedSomPlan, FitsSharedMemory) {
  for (const int limit : {99 << 10, 163 << 10, 227 << 10}) {
    for (const int count : {5, 100, 256, 300, 1024, 16384}) {
      for (int m = 5; m <= count; m += 1 + m / 8) {
        detail::som::Projection problem{};
        problem.axes = 3;
        problem.num_landmarks = count;
        problem.m = m;
        const auto plan = detail::som::cuda::plan_projection(problem, limit);
        EXPECT_LE(plan.shared_bytes(problem), limit);
        EXPECT_GE(plan.stride(m), m);
        EXPECT_TRUE(plan.warps > 0 || m > 4096) << count << " " << m;
      }
    }
  }
}

}  // namespace
}  // namespace plait::test
