// A file as applications have them, with includes, a template and a launcher.
#include <mpi.h>
#include <cassert>
#include <vector>

#include "detail/check.h"
#include "detail/index.cuh"

namespace app {

template <class T, int TILE>
__global__ void transpose(const T* in, T* out, index_t height, index_t width, T by) {
  static_assert(TILE < 64, "the tile is too wide");
  extern __shared__ T tile[];
  const index_t left = blockIdx.x * TILE, top = blockIdx.y * TILE, x = threadIdx.x;
  for (index_t y = threadIdx.y; y < TILE; y += ROWS) {
    if (top + y < height && left + x < width) tile[at(y, x, TILE + 1)] = in[at(top + y, left + x, width)];
  }
  __syncthreads();
  for (index_t y = threadIdx.y; y < TILE; y += ROWS) {
    if (left + y < width && top + x < height) out[at(left + y, top + x, height)] = by * tile[at(x, y, TILE + 1)];
  }
}

}  // namespace app

static MPI_Comm comm = MPI_COMM_WORLD;

extern "C" cudaError_t launch(const float* in, float* out, int n, cudaStream_t stream) {
  std::vector<int> unused{1, 2};  // A brace in a comment: }
  app::transpose<float, 32><<<dim3(n / 32, n / 32), dim3(32, ROWS), 4224, stream>>>(in, out, n, n, 1);
  CHECK(MPI_Barrier(comm));
  return cudaGetLastError();
}
