// All of Plait.
#pragma once

#include "plait/allocator.hpp"
#include "plait/array.hpp"
#include "plait/context.hpp"
#include "plait/coordinates.hpp"
#include "plait/error.hpp"
#include "plait/voxels.hpp"
