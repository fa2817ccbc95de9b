// Includes every public header of Plait.
#pragma once

#include "plait/allocator.hpp"
#include "plait/array.hpp"
#include "plait/context.hpp"
#include "plait/convolution.hpp"
#include "plait/coordinates.hpp"
#include "plait/curves.hpp"
#include "plait/embedsom.hpp"
#include "plait/error.hpp"
#include "plait/knn.hpp"
#include "plait/matmul.hpp"
#include "plait/permute.hpp"
#include "plait/permute_plan.hpp"
#include "plait/space_filling_curve.hpp"
#include "plait/sparse.hpp"
#include "plait/voxels.hpp"
#include "plait/windows.hpp"
