// Loads for the roofline. Each strides over the grid, so any launch size does all the work.
#define FIRST ((long long)blockIdx.x * blockDim.x + threadIdx.x)
#define STRIDE ((long long)gridDim.x * blockDim.x)

// 24 bytes an element and pass. Volatile, or later passes would be served from registers.
extern "C" __global__ void update(const volatile double* a, volatile double* b, long long count,
                                  int passes) {
  for (int pass = 0; pass < passes; ++pass) {
    for (long long i = FIRST; i < count; i += STRIDE) b[i] = a[i] + b[i];
  }
}

// 16 bytes an element and pass. No sum is negative, but the compiler cannot know.
extern "C" __global__ void scan(const volatile double* a, volatile double* b, long long count,
                                int passes) {
  double sum = 0;
  for (int pass = 0; pass < passes; ++pass) {
    for (long long i = FIRST; i < count; i += STRIDE) sum += a[i] * b[i];
  }
  if (sum < 0) b[0] = sum;
}

// 16 flops an element and round, in eight chains that do not wait for each other.
extern "C" __global__ void multiply_add(double* sink, double factor, long long count, int rounds) {
  for (long long i = FIRST; i < count; i += STRIDE) {
    double chains[8];
    for (int k = 0; k < 8; ++k) chains[k] = (double)(i + k);
#pragma unroll 16
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
      for (int k = 0; k < 8; ++k) chains[k] = chains[k] * factor + factor;
    }
    double sum = 0;
    for (int k = 0; k < 8; ++k) sum += chains[k];
    if (sum < 0) sink[0] = sum;
  }
}
