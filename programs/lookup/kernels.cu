// Row take[i] of `source` goes to row put[i] of `target`. Any launch size gives the whole answer.
extern "C" __global__ void copy_rows(const float* source, const long long* take,
                                     const long long* put, float* target, long long count,
                                     int width) {
  const long long first = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  for (long long i = first; i < count * width; i += (long long)gridDim.x * blockDim.x) {
    target[put[i / width] * width + i % width] = source[take[i / width] * width + i % width];
  }
}
