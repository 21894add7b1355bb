struct alignas(16) Complex { double re, im; };

// A block transforms a line at a time, in `size` Complex of shared memory. Point j of line n of
// field f lies at layout[0][j] + f * layout[1][j] + n * layout[2][j], by `take` and then by `put`.
extern "C" __global__ void fft(const Complex* source, const long long* take, const long long* put,
                               const Complex* roots, Complex* target, int fields, int lines,
                               int size) {
  extern __shared__ Complex line[];
  for (int number = blockIdx.x; number < fields * lines; number += gridDim.x) {
    const int f = number / lines, n = number % lines;
    for (int j = threadIdx.x; j < size; j += blockDim.x) {
      int mirrored = 0;  // j with its bits in reverse.
      for (int bit = 1; bit < size; bit *= 2) mirrored = 2 * mirrored + ((j & bit) != 0);
      line[mirrored] = source[take[j] + f * take[size + j] + n * take[2 * size + j]];
    }
    __syncthreads();
    for (int span = 1; span < size; span *= 2) {
      for (int pair = threadIdx.x; pair < size / 2; pair += blockDim.x) {
        const int k = pair & (span - 1), j = 2 * pair - k;
        const Complex w = roots[k * (size / (2 * span))], a = line[j], b = line[j + span];
        const Complex odd = {w.re * b.re - w.im * b.im, w.re * b.im + w.im * b.re};
        line[j] = {a.re + odd.re, a.im + odd.im};
        line[j + span] = {a.re - odd.re, a.im - odd.im};
      }
      __syncthreads();
    }
    for (int j = threadIdx.x; j < size; j += blockDim.x) {
      target[put[j] + f * put[size + j] + n * put[2 * size + j]] = line[j];
    }
    __syncthreads();
  }
}
