// Tests that SpaceFillingCurve works in device code.
#include "backend.hpp"
#include "plait/curves.hpp"

namespace plait::test {
namespace {

PLAIT_TEST_ON_CUDA(CurveInDeviceCode);

using Tile = SpaceFillingCurve<Seq<6, 4, 9>, Seq<2, 0, 1>, Seq<2, 1, 3>>;
constexpr int accesses = Tile::num_accesses();

/// Each thread finds its own access three ways, and then its position.
__global__ void locate(int (*out)[accesses][Tile::ndim], int* positions) {
  const int mine = static_cast<int>(threadIdx.x);
  Tile::Index walked{};
  Tile::for_each([&](auto access) {
    if constexpr (access > 0) walked = walked + Tile::forward_step<access - 1>();
    for (int dim = 0; dim < Tile::ndim && access == mine; ++dim) {
      out[0][mine][dim] = Tile::index(mine)[dim];
      out[1][mine][dim] = walked[dim];
      out[2][mine][dim] = Tile::index_constants<access>()[dim];
    }
  });
  positions[mine] = Tile::position(Tile::index(mine) + Tile::Index{1, 0, 2});
}

TEST_P(CurveInDeviceCode, AgreesWithTheHost) {
  const Array corners = Array::empty(context(), DType::int32, {3, accesses, Tile::ndim});
  const Array positions = Array::empty(context(), DType::int32, {accesses});
  locate<<<1, accesses, 0, context().stream()>>>(
      static_cast<int (*)[accesses][Tile::ndim]>(corners.mutable_data()),
      positions.mutable_data<int>());

  const Array host = DynamicSpaceFillingCurve({6, 4, 9}, Dims{2, 0, 1}, Dims{2, 1, 3}).indices();
  const Ints found = integers(corners);
  for (int64_t i = 0; i < corners.size(); ++i) {
    ASSERT_EQ(found[i], host.data<int64_t>()[i % host.size()]) << i;
  }
  const Ints places = integers(positions);
  for (int access = 0; access < accesses; ++access) EXPECT_EQ(places[access], access);
}

}  // namespace
}  // namespace plait::test
