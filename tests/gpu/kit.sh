#!/usr/bin/env bash
# Gathers into gpu-kit/ what a GPU machine with no network lacks. See docs/development.md.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${1:-python3} kit=gpu-kit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

platforms=()
for tag in _2_28 _2_17 _2_5 2014; do platforms+=(--platform "manylinux${tag}_$(uname -m)"); done
fetch() {
  local version=$1 folder=$2
  shift 2
  "$python" -m pip download --quiet --only-binary=:all: --python-version "$version" \
    "${platforms[@]}" --dest "$scratch/kit/$folder" "$@"
}
for version in 3.11 3.12; do
  fetch $version mpich mpich
  # One networkx serves both Pythons, and this Typer needs no pydantic. That saves 7 MiB.
  fetch $version wheels mpi4py jinja2 'networkx<3.7' rich setuptools threadpoolctl 'typer<0.20' \
    hypothesis pytest pytest-timeout pytest-xdist
done

# No wheel takes device buffers, but conda-forge's Open MPI does.
if command -v micromamba >/dev/null; then
  micromamba create --quiet --yes --prefix "$scratch/openmpi" -c conda-forge 'openmpi=5' >/dev/null
  "$python" tests/gpu/trim.py "$scratch/openmpi" "$scratch/kit/openmpi.tar.xz"
else
  echo "micromamba is not installed, so the kit has no CUDA-aware MPI." >&2
fi

size=$(du -sm "$scratch/kit" | cut -f1)
((size <= 45)) || { echo "The kit would take $size MiB, which is over 45." >&2; exit 1; }
rm -rf $kit
mv "$scratch/kit" $kit
echo "$kit holds $size MiB. Left out: CuPy, NumPy, SciPy, scikit-learn, Numba, Matplotlib, libclang."
