// One step of the solver, from the grid u to the grid v.
#pragma once
#include "solver.h"

inline void plain_step(const Solver& s, const double* u, double* v) {
  ok(cudaMemsetAsync(s.norm, 0, sizeof(double), s.stream));
  ok(sweep(v, u, s.norm, 1, s.rows + 1, WIDTH, s.stream));
  ok(cudaMemcpyAsync(s.mine, s.norm, sizeof(double), cudaMemcpyDeviceToHost, s.stream));
  ok(cudaDeviceSynchronize());
  s.exchange(v, 1, s.up, s.rows + 1, s.down, 0);  // MPI_Sendrecv
  s.exchange(v, s.rows, s.down, 0, s.up, 1);
  MPI_Allreduce(s.mine, s.total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}
