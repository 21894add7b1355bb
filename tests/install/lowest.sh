#!/usr/bin/env bash
# Run the demo's commands on the lowest versions that setup.cfg allows.
# Usage: tests/install/lowest.sh PYTHON
set -euo pipefail
repository=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git clone --quiet "$repository" "$scratch/source"
cd "$scratch/source"
"$1" -m venv .venv
grep -oE '[a-z0-9_-]+>=[0-9.]+$' setup.cfg | sed 's/>=/==/' | sort -u >"$scratch/lowest.txt"
install=(.venv/bin/pip install --quiet --constraint "$scratch/lowest.txt")
"${install[@]}" mpich
# The oldest mpi4py has no wheel, and builds far sooner unoptimised.
MPICC=$PWD/.venv/bin/mpicc CFLAGS='-O0 -g0' "${install[@]}" --editable '.[mpich]'
touch .venv/.demo
# pip may reuse an mpi4py that it built against an earlier scratch folder.
LD_LIBRARY_PATH=$PWD/.venv/lib timeout 900 make demo
grep -q "measured on the cpu backend" runs/demo/report.json
test -s runs/demo/report.html
echo "lowest: 1 passed, 0 failed"
