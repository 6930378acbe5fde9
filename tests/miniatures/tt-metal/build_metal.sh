#!/bin/bash
# A miniature of tt-metal's build script.
set -eu
export SETUPTOOLS_USE_DISTUTILS=stdlib # or CMake imports all of setuptools, several times
build_type=Release build_dir="" options=()
toolchain_path="cmake/x86_64-linux-gcc-toolchain.cmake"
while [ $# -gt 0 ]; do
    case $1 in
    --build-type) build_type=$2 && shift ;;
    --build-dir) build_dir=$2 && shift ;;
    --install-prefix) options+=("-DCMAKE_INSTALL_PREFIX=$2") && shift ;;
    --toolchain-path) toolchain_path=$2 && shift ;;
    --enable-ccache) options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache) ;;
    --without-distributed) options+=(-DENABLE_DISTRIBUTED=OFF) ;;
    --disable-profiler) ;;
    --help)
        echo "--build-type --build-dir --install-prefix --toolchain-path --enable-ccache"
        echo "--disable-profiler --without-distributed"
        exit ;;
    *) echo "unknown flag $1" >&2 && exit 1 ;;
    esac
    shift
done
build_dir=${build_dir:-build_$build_type}
cmake -G Ninja -B "$build_dir" --toolchain "$toolchain_path" -DCMAKE_BUILD_TYPE="$build_type" \
    -DPython3_EXECUTABLE="$(command -v python3)" "${options[@]}"
ln -sfn "$build_dir" build
cmake --build "$build_dir"
