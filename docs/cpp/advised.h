// Solver::step, after the edits that docs/cpp.md quotes.
#pragma once
#include "solver.h"

inline void step_as_advised(const Solver& s, double* u, double* v, cudaEvent_t packed[2]) {
  MPI_Request sends[2], from_down, from_up;
  s.copy(s.to_up, u + WIDTH, s.stream);
  ok(cudaEventRecord(packed[0], s.stream));  // Edit 1
  s.copy(s.to_down, u + s.rows * WIDTH, s.stream);
  ok(cudaEventRecord(packed[1], s.stream));                                 // Edit 1
  ok(jacobi_sweep(u + WIDTH, v + 2 * WIDTH, s.rows - 2, WIDTH, s.stream));  // Edit 1
  ok(cudaEventSynchronize(packed[0]));
  MPI_Isend(s.to_up, WIDTH, MPI_DOUBLE, s.up, 0, MPI_COMM_WORLD, &sends[0]);
  MPI_Irecv(s.from_down, WIDTH, MPI_DOUBLE, s.down, 0, MPI_COMM_WORLD, &from_down);
  ok(cudaEventSynchronize(packed[1]));
  MPI_Isend(s.to_down, WIDTH, MPI_DOUBLE, s.down, 1, MPI_COMM_WORLD, &sends[1]);
  MPI_Irecv(s.from_up, WIDTH, MPI_DOUBLE, s.up, 1, MPI_COMM_WORLD, &from_up);
  MPI_Wait(&from_down, MPI_STATUS_IGNORE);
  s.copy(u + (s.rows + 1) * WIDTH, s.from_down, s.stream);  // Edit 2
  MPI_Wait(&from_up, MPI_STATUS_IGNORE);
  s.copy(u, s.from_up, s.stream);
  ok(jacobi_sweep(u, v + WIDTH, 1, WIDTH, s.stream));
  ok(jacobi_sweep(u + (s.rows - 1) * WIDTH, v + s.rows * WIDTH, 1, WIDTH, s.stream));
  MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);  // Edit 2
  ok(cudaStreamSynchronize(s.stream));
}
