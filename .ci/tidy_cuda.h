// Intrinsics that nvcc has and clang's CUDA headers lack. Only clang-tidy reads this.
#pragma once

template <class T>
__device__ T __ldcg(const T*);
template <class T>
__device__ T __ldcs(const T*);
template <class T>
__device__ void __stcg(T*, T);
template <class T>
__device__ void __stcs(T*, T);
