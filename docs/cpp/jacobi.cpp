// CMake compiles this as CUDA with -DGPU=ON, and otherwise for the host.
#include "jacobi.h"

__host__ __device__ inline void relax(const double* u, double* v, int row, int x, int width) {
  const long i = long{row} * width + x;
  const double* c = u + i + width;
  v[i] = x == 0 || x == width - 1 ? 0 : 0.25 * (c[-width] + c[-1] + c[1] + c[width]);
}

#ifdef __CUDACC__
__global__ void sweep(const double* u, double* v, int width) {
  const int x = blockIdx.y * blockDim.x + threadIdx.x;
  if (x < width) relax(u, v, blockIdx.x, x, width);
}

int jacobi_sweep(const double* u, double* v, int rows, int width, cudaStream_t stream) {
  sweep<<<dim3(rows, (width + 255) / 256), 256, 0, stream>>>(u, v, width);
  return cudaGetLastError();
}

const char* jacobi_device() { return "the GPU"; }
#else
int jacobi_sweep(const double* u, double* v, int rows, int width, cudaStream_t stream) {
  return host::enqueue(stream, [=] {
    for (int row = 0; row < rows; ++row)
      for (int x = 0; x < width; ++x) relax(u, v, row, x, width);
  });
}

const char* jacobi_device() { return "the host"; }
#endif
