// Jacobi's method on a cylinder. Each rank owns a band of rows, between two ghost rows.
#pragma once
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "jacobi.h"

constexpr int HEIGHT = 257, WIDTH = 2048;

inline void ok(cudaError_t status) {
  if (status) throw std::runtime_error(cudaGetErrorString(status));
}

struct Solver {
  int rank, ranks, up, down, first, rows;
  double *a, *b, *norm;  // On the device: the two grids, and the sum of the squared changes.
  double *mine, *total;  // Pinned: this rank's norm, and that of all ranks.
  cudaStream_t stream;

  Solver();
  ~Solver();
  Solver(const Solver&) = delete;
  void reset();
  double error(int steps) const;

  // Sends a row of v, and receives one.
  void exchange(double* v, int out, int to, int into, int from, int tag) const {
    MPI_Sendrecv(v + out * WIDTH, WIDTH, MPI_DOUBLE, to, tag, v + into * WIDTH, WIDTH, MPI_DOUBLE,
                 from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
};

inline Solver::Solver() {
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  up = (rank + ranks - 1) % ranks;
  down = (rank + 1) % ranks;
  first = rank * HEIGHT / ranks;
  rows = (rank + 1) * HEIGHT / ranks - first;
  int devices;
  ok(cudaGetDeviceCount(&devices));
  ok(cudaSetDevice(rank % devices));
  for (double** grid : {&a, &b}) {
#ifdef MANAGED
    ok(cudaMallocManaged(grid, (rows + 2) * WIDTH * sizeof(double)));
#else
    ok(cudaMalloc(grid, (rows + 2) * WIDTH * sizeof(double)));
#endif
  }
  ok(cudaMalloc(&norm, sizeof(double)));
  for (double** sum : {&mine, &total}) ok(cudaMallocHost(sum, sizeof(double)));
  ok(cudaStreamCreate(&stream));
  reset();
}

inline Solver::~Solver() {
  cudaStreamDestroy(stream);
  for (double* memory : {a, b, norm}) cudaFree(memory);
  for (double* sum : {mine, total}) cudaFreeHost(sum);
}

// The start is a wave that each step only damps, so the answer is known exactly.
constexpr double ACROSS = 5 * M_PI / (WIDTH - 1), AROUND = 6 * M_PI / HEIGHT;
inline const double DAMPING = (std::cos(ACROSS) + std::cos(AROUND)) / 2;
inline double wave(int y, int x) { return std::sin(ACROSS * x) * std::cos(AROUND * y); }

inline void Solver::reset() {
  std::vector<double> grid((rows + 2) * WIDTH, NAN);
  ok(cudaMemcpy(b, grid.data(), grid.size() * sizeof(double), cudaMemcpyHostToDevice));
  for (size_t i = 0; i < grid.size(); ++i) grid[i] = wave(first - 1 + int(i / WIDTH), i % WIDTH);
  ok(cudaMemcpy(a, grid.data(), grid.size() * sizeof(double), cudaMemcpyHostToDevice));
  ok(cudaDeviceSynchronize());
}

// The largest on any rank after an even number of steps, in the grid and in the last norm.
inline double Solver::error(int steps) const {
  std::vector<double> grid((rows + 2) * WIDTH);
  ok(cudaMemcpy(grid.data(), a, grid.size() * sizeof(double), cudaMemcpyDeviceToHost));
  const double left = std::pow(DAMPING, steps), change = left - left / DAMPING;
  double worst = 0;
  auto note = [&](double off) {
    worst = std::max(worst, std::isnan(off) ? HUGE_VAL : std::abs(off));
  };
  for (size_t i = 0; i < grid.size(); ++i)
    note(grid[i] - left * wave(first - 1 + int(i / WIDTH), i % WIDTH));
  note(*total - change * change * HEIGHT * (WIDTH - 1) / 4);
  MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return worst;
}
