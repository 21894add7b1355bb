#!/usr/bin/env bash
# Install the committed tree as users do, then explore a matrix file from another folder.
# Usage: tests/install/run.sh PYTHON
set -euo pipefail
repository=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"$1" -m venv env
export PATH=$scratch/env/bin:$PATH DSE_CACHE=$scratch/cache
# MPICH spins while it waits, so three ranks on fewer cores are slow: the budget is small.
explore() {
  timeout 600 mpirun -n 3 dse explore spmv --set matrix=ring.mtx --budget 3 --out "$1" >report.txt
  grep -q "measured on the cpu backend" report.txt
  test -s "$1/report.html"
  for program in halo cg pipeline jacobi transpose train lookup; do
    dse explore "$program" --backend sim --strategy random --budget 2 --out "$1-$program" >/dev/null
  done
}
printf '%%%%MatrixMarket matrix coordinate real general\n3 3 3\n1 2 1\n2 3 2\n3 1 3\n' >ring.mtx
# A user's file of this name must not get in the way.
echo 'raise SystemExit("the wrong rules were imported")' >rules.py

pip install --quiet build "cuda-mpi-dse[mpich] @ git+file://localhost$repository"
explore from-git

git clone --quiet "$repository" source
python -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }
pip install --quiet --force-reinstall --no-deps dist/*.whl
explore from-wheel
echo "install: 2 passed, 0 failed"
