// Jacobi's method on a cylinder. Each rank owns a band of rows, between two ghost rows.
#pragma once
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "jacobi.h"

constexpr int HEIGHT = 257, WIDTH = 1024;
constexpr size_t ROW_BYTES = WIDTH * sizeof(double);

inline void ok(int status) {
  if (status) throw std::runtime_error(cudaGetErrorString(cudaError_t(status)));
}

struct Solver {
  int rank, ranks, up, down, first, rows;
  double *a, *b;                                  // The two grids, on the device.
  double *to_up, *to_down, *from_up, *from_down;  // Pinned rows, so that any MPI will do.
  cudaStream_t stream;

  Solver();
  ~Solver();
  Solver(const Solver&) = delete;
  void reset();
  double error(int steps) const;

  void copy(double* to, const double* from, cudaStream_t on) const {
    ok(cudaMemcpyAsync(to, from, ROW_BYTES, cudaMemcpyDefault, on));
  }

  void step(double* u, double* v) const {
    MPI_Request requests[4];
    copy(to_up, u + WIDTH, stream);
    copy(to_down, u + rows * WIDTH, stream);
    ok(cudaStreamSynchronize(stream));
    MPI_Isend(to_up, WIDTH, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(from_down, WIDTH, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(to_down, WIDTH, MPI_DOUBLE, down, 1, MPI_COMM_WORLD, &requests[2]);
    MPI_Irecv(from_up, WIDTH, MPI_DOUBLE, up, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    copy(u, from_up, stream);
    copy(u + (rows + 1) * WIDTH, from_down, stream);
    ok(jacobi_sweep(u, v + WIDTH, 1, WIDTH, stream));
    ok(jacobi_sweep(u + WIDTH, v + 2 * WIDTH, rows - 2, WIDTH, stream));
    ok(jacobi_sweep(u + (rows - 1) * WIDTH, v + rows * WIDTH, 1, WIDTH, stream));
    ok(cudaStreamSynchronize(stream));
  }
};

inline Solver::Solver() {
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  up = (rank + ranks - 1) % ranks, down = (rank + 1) % ranks;
  first = rank * HEIGHT / ranks, rows = (rank + 1) * HEIGHT / ranks - first;
  int devices;
  ok(cudaGetDeviceCount(&devices));
  ok(cudaSetDevice(rank % devices));
  for (double** grid : {&a, &b}) ok(cudaMalloc(grid, (rows + 2) * ROW_BYTES));
  for (double** row : {&to_up, &to_down, &from_up, &from_down}) ok(cudaMallocHost(row, ROW_BYTES));
  ok(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  reset();
}

inline Solver::~Solver() {
  cudaStreamDestroy(stream);
  for (double* grid : {a, b}) cudaFree(grid);
  for (double* row : {to_up, to_down, from_up, from_down}) cudaFreeHost(row);
}

// The start is a wave that each step only damps, so the answer is known exactly.
inline double wave(int y, int x, int steps) {
  const double across = 5 * M_PI / (WIDTH - 1), around = 6 * M_PI / HEIGHT;
  const double damping = (std::cos(across) + std::cos(around)) / 2;
  return std::pow(damping, steps) * std::sin(across * x) * std::cos(around * y);
}

inline void Solver::reset() {
  std::vector<double> grid((rows + 2) * WIDTH, NAN);
  ok(cudaMemcpy(b, grid.data(), (rows + 2) * ROW_BYTES, cudaMemcpyDefault));
  for (int i = 0; i < rows * WIDTH; ++i) grid[WIDTH + i] = wave(first + i / WIDTH, i % WIDTH, 0);
  ok(cudaMemcpy(a, grid.data(), (rows + 2) * ROW_BYTES, cudaMemcpyDefault));
  ok(cudaDeviceSynchronize());
}

// The largest on any rank, after an even number of steps.
inline double Solver::error(int steps) const {
  std::vector<double> own(rows * WIDTH);
  ok(cudaMemcpy(own.data(), a + WIDTH, rows * ROW_BYTES, cudaMemcpyDefault));
  double worst = 0;
  for (int i = 0; i < rows * WIDTH; ++i) {
    const double off = std::abs(own[i] - wave(first + i / WIDTH, i % WIDTH, steps));
    worst = std::max(worst, std::isnan(off) ? HUGE_VAL : off);
  }
  MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return worst;
}
