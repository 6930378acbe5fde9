#!/bin/bash
# A miniature of tt-metal's build script.
set -eu
export SETUPTOOLS_USE_DISTUTILS=stdlib # or CMake imports all of setuptools, several times
build_type=Release build_dir="" compiler="" options=()
toolchain_path="cmake/x86_64-linux-gcc-toolchain.cmake"
while [ $# -gt 0 ]; do
    case $1 in
    --build-type) build_type=$2 && shift ;;
    --build-dir) build_dir=$2 && shift ;;
    --install-prefix) options+=("-DCMAKE_INSTALL_PREFIX=$2") && shift ;;
    --toolchain-path) toolchain_path=$2 && shift ;;
    --cxx-compiler-path) compiler=$2 && shift ;;
    --enable-ccache) options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache) ;;
    --without-distributed) options+=(-DENABLE_DISTRIBUTED=OFF) ;;
    --disable-pch) options+=(-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON) ;;
    --disable-profiler) ;;
    --help)
        echo "--build-type --build-dir --install-prefix --toolchain-path --enable-ccache"
        echo "--cxx-compiler-path --disable-pch --disable-profiler --without-distributed"
        exit ;;
    *) echo "unknown flag $1" >&2 && exit 1 ;;
    esac
    shift
done
build_dir=${build_dir:-build_$build_type}
if [ -n "$compiler" ]; then
    options+=("-DCMAKE_CXX_COMPILER=$compiler")
else
    options+=(--toolchain "$toolchain_path")
fi
cmake -G Ninja -B "$build_dir" -DCMAKE_BUILD_TYPE="$build_type" -DCMAKE_INSTALL_PREFIX="$build_dir" \
    -DPython3_EXECUTABLE="$(command -v python3)" "${options[@]}"
ln -sfn "$build_dir" build
cmake --build "$build_dir" --target install
