// A block takes a row at a time. Its size must be a multiple of 32.

// Adds up `value` over the block, always in the same order.
static __device__ void store_sum(double value, double* sum) {
  __shared__ double of_warp[32];
  for (int offset = 16; offset > 0; offset /= 2) {
    value += __shfl_down_sync(0xffffffff, value, offset);
  }
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) value += of_warp[warp];
    *sum = value;
  }
  __syncthreads();
}

// `old` begins one row above `next`. `changes` gets the sum of each row's squared changes.
extern "C" __global__ void relax(const double* old, double* next, double* changes, int rows,
                                 int size) {
  const long long pitch = size + 2;
  for (long long y = blockIdx.x; y < rows; y += gridDim.x) {
    const double* row = old + (y + 1) * pitch;
    double squares = 0;
    for (int x = 1 + threadIdx.x; x <= size; x += blockDim.x) {
      const double mean = (row[x - pitch] + row[x + pitch] + row[x - 1] + row[x + 1]) / 4;
      squares += (mean - row[x]) * (mean - row[x]);
      next[y * pitch + x] = mean;
    }
    store_sum(squares, changes + y);
  }
}

extern "C" __global__ void add_rows(const double* terms, double* sums, int rows, int size) {
  for (long long y = blockIdx.x; y < rows; y += gridDim.x) {
    double sum = 0;
    for (int x = threadIdx.x; x < size; x += blockDim.x) sum += terms[y * size + x];
    store_sum(sum, sums + y);
  }
}
