// See scans.py. `width` is the size of a word in bytes, and `total` starts at 0.

extern "C" __global__ void checksum(const void* cells, long long count, int width,
                                    unsigned long long step, unsigned long long* total) {
  const long long stride = (long long)gridDim.x * blockDim.x;
  unsigned long long sum = 0;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride) {
    unsigned long long word = width == 8   ? ((const unsigned long long*)cells)[i]
                              : width == 4 ? ((const unsigned*)cells)[i]
                                           : ((const unsigned char*)cells)[i];
    word += (i + 1) * step;
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ull;
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBull;
    sum += word ^ (word >> 31);
  }
  if (sum) atomicAdd(total, sum);
}

static __device__ double real_at(const void* cells, long long i, int width) {
  return width == 8 ? ((const double*)cells)[i] : ((const float*)cells)[i];
}

extern "C" __global__ void outside(const void* cells, const void* lows, const void* highs,
                                   long long count, int width, unsigned long long* total) {
  const long long stride = (long long)gridDim.x * blockDim.x;
  unsigned long long sum = 0;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride) {
    const double value = real_at(cells, i, width), low = real_at(lows, i, width);
    sum += low != low ? value == value : !(low <= value && value <= real_at(highs, i, width));
  }
  if (sum) atomicAdd(total, sum);
}
