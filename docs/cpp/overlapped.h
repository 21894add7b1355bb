// The step of plain.h, with the edits that docs/cpp.md quotes.
#pragma once
#include "solver.h"

struct Overlapped {
  cudaEvent_t sweep_last_done;
  Overlapped() { ok(cudaEventCreateWithFlags(&sweep_last_done, cudaEventDisableTiming)); }
  ~Overlapped() { cudaEventDestroy(sweep_last_done); }

  void step(const Solver& s, const double* u, double* v) {
    MPI_Request send_down, recv_down;
    ok(cudaMemsetAsync(s.norm, 0, sizeof(double), s.stream));
    ok(sweep(v, u, s.norm, 1, 2, WIDTH, s.stream));
    ok(sweep(v, u, s.norm, s.rows, s.rows + 1, WIDTH, s.stream));
    ok(cudaEventRecord(sweep_last_done, s.stream));
    ok(sweep(v, u, s.norm, 2, s.rows, WIDTH, s.stream));
    ok(cudaMemcpyAsync(s.mine, s.norm, sizeof(double), cudaMemcpyDeviceToHost, s.stream));
    ok(cudaEventSynchronize(sweep_last_done));
    MPI_Isend(v + s.rows * WIDTH, WIDTH, MPI_DOUBLE, s.down, 1, MPI_COMM_WORLD, &send_down);
    s.exchange(v, 1, s.up, s.rows + 1, s.down, 0);
    MPI_Irecv(v, WIDTH, MPI_DOUBLE, s.up, 1, MPI_COMM_WORLD, &recv_down);
    MPI_Wait(&send_down, MPI_STATUS_IGNORE);
    MPI_Wait(&recv_down, MPI_STATUS_IGNORE);
    ok(cudaStreamSynchronize(s.stream));
    MPI_Allreduce(s.mine, s.total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
};
