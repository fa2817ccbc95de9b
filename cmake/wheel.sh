#!/bin/bash
# cmake/wheel.sh ON|OFF PYTHON_VERSION: makes a manylinux_2_28 wheel in dist/, with CUDA or without.
# It needs micromamba, which brings GCC, Python and the glibc 2.28 to link against, and for CUDA
# nvcc. CUDAARCHS narrows the GPUs.
set -euo pipefail
cuda=$1 python_version=$2
cd "$(dirname "$0")/.."
machine=$(uname -m)

tools=${XDG_CACHE_HOME:-$HOME/.cache}/plait/manylinux-python$python_version
if [ ! -x "$tools/bin/python" ]; then
  command -v micromamba >/dev/null || { echo "make wheel needs micromamba on the PATH" >&2; exit 1; }
  platform=linux-${machine/x86_64/64}
  # GCC 13 is the latest that CUDA 12.4 accepts.
  micromamba create --yes --quiet --prefix "$tools" --channel conda-forge \
    "gxx_impl_$platform=13" "sysroot_$platform=2.28" "python=$python_version" 'pip>=25.1' patchelf
fi
export PATH=$tools/bin:$PATH
python -m pip install --quiet --root-user-action ignore --group build auditwheel wheel

export CXX=$tools/bin/$machine-conda-linux-gnu-g++
export CUDAHOSTCXX=$CXX CCACHE_BASEDIR=$PWD
# The C++ library is linked in, since manylinux_2_28 promises only that of GCC 8.
export LDFLAGS='-static-libstdc++ -static-libgcc'

# CMake reads CUDAARCHS only into a new folder, so each choice has its own.
build=${BUILD:-build}/wheel-python$python_version-$cuda${CUDAARCHS:+-${CUDAARCHS//;/+}}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python -m pip wheel . --verbose --no-deps --no-build-isolation --wheel-dir "$scratch/built" \
  -Cbuild-dir="$build" -Ccmake.define.PLAIT_CUDA="$cuda" \
  -Ccmake.define.CUDAToolkit_rt_LIBRARY="$("$CXX" -print-file-name=librt.so)"

# conda-forge's GCC records its own folder as a place to look for libraries.
python -m wheel unpack --dest "$scratch/unpacked" "$scratch"/built/*.whl
patchelf --remove-rpath "$scratch"/unpacked/*/plait/_core*.so
python -m wheel pack --dest-dir "$scratch" "$scratch"/unpacked/*
auditwheel repair --plat "manylinux_2_28_$machine" --only-plat --wheel-dir "$scratch/repaired" "$scratch"/*.whl

# The wheel must work in an empty environment.
python -m venv --without-pip "$scratch/empty"
python -m pip --python "$scratch/empty/bin/python" install --quiet --no-compile "$scratch"/repaired/*.whl
env -u PYTHONPATH "$scratch/empty/bin/plait" doctor | tee "$scratch/report"
grep -qx 'cpu: works' "$scratch/report"
mkdir -p dist
cp --verbose "$scratch"/repaired/*.whl dist/
