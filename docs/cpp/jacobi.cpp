// CMake compiles this as CUDA with -DGPU=ON, and otherwise for the host.
#include "jacobi.h"

// Returns the square of the change.
__host__ __device__ inline double relax(double* v, const double* u, int row, int x, int width) {
  const long i = long{row} * width + x;
  const bool wall = x == 0 || x == width - 1;
  v[i] = wall ? 0 : 0.25 * (u[i - width] + u[i - 1] + u[i + 1] + u[i + width]);
  return (v[i] - u[i]) * (v[i] - u[i]);
}

#ifdef __CUDACC__
__global__ void sweep_rows(double* v, const double* u, double* norm, int start, int width) {
  double sum = 0;
  for (int x = threadIdx.x; x < width; x += blockDim.x)
    sum += relax(v, u, start + blockIdx.x, x, width);
  for (int gap = 16; gap; gap /= 2) sum += __shfl_down_sync(~0u, sum, gap);
  if (threadIdx.x % 32 == 0) atomicAdd(norm, sum);
}

cudaError_t sweep(double* v, const double* u, double* norm, int start, int stop, int width,
                  cudaStream_t stream) {
  sweep_rows<<<stop - start, 256, 0, stream>>>(v, u, norm, start, width);
  return cudaGetLastError();
}

const char* jacobi_device() { return "the GPU"; }
#else
cudaError_t sweep(double* v, const double* u, double* norm, int start, int stop, int width,
                  cudaStream_t stream) {
  return host::enqueue(stream, [=] {
    double sum = 0;
    for (int row = start; row < stop; ++row)
      for (int x = 0; x < width; ++x) sum += relax(v, u, row, x, width);
    static std::mutex atomic;
    std::lock_guard lock(atomic);
    *norm += sum;
  });
}

const char* jacobi_device() { return "the host"; }
#endif
