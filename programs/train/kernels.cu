// Every kernel strides over the grid, so any launch size gives the whole answer.
#define FIRST ((long long)blockIdx.x * blockDim.x + threadIdx.x)
#define STRIDE ((long long)gridDim.x * blockDim.x)
#define TILE 16

struct Matrix {
  const double* values;
  long long down, across;  // The steps to the next row and column.
};

// Calls store(place, value) for each entry of the product of `left` and `right`, which has `rows`
// rows and `columns` columns. A block takes a tile at a time, and must have TILE * TILE threads.
template <class Store>
static __device__ void multiply(Matrix left, Matrix right, int rows, int inner, int columns,
                                Store store) {
  __shared__ double a[TILE][TILE], b[TILE][TILE];
  const int y = threadIdx.x / TILE, x = threadIdx.x % TILE, wide = (columns + TILE - 1) / TILE;
  for (int tile = blockIdx.x; tile < wide * ((rows + TILE - 1) / TILE); tile += gridDim.x) {
    const long long i = tile / wide * TILE + y, j = tile % wide * TILE + x;
    double sum = 0;
    for (int k = 0; k < inner; k += TILE) {
      const bool in_left = i < rows && k + x < inner, in_right = k + y < inner && j < columns;
      a[y][x] = in_left ? left.values[i * left.down + (k + x) * left.across] : 0;
      b[y][x] = in_right ? right.values[(k + y) * right.down + j * right.across] : 0;
      __syncthreads();
      for (int n = 0; n < TILE; ++n) sum += a[y][n] * b[n][x];
      __syncthreads();
    }
    if (i < rows && j < columns) store(i * columns + j, sum);
  }
}

extern "C" __global__ void forward(const double* a, const double* weights, double* out, int batch,
                                   int width) {
  multiply({a, width, 1}, {weights, width, 1}, batch, width, width,
           [=](long long i, double sum) { out[i] = sum < 0 ? 0 : sum; });
}

extern "C" __global__ void gradient(const double* a, const double* delta, double* gradients,
                                    int batch, int width) {
  multiply({a, 1, width}, {delta, width, 1}, width, batch, width,
           [=](long long i, double sum) { gradients[i] += sum; });
}

extern "C" __global__ void backward(const double* a, const double* delta, const double* weights,
                                    double* earlier, int batch, int width) {
  multiply({delta, width, 1}, {weights, 1, width}, batch, width, width,
           [=](long long i, double sum) { earlier[i] = a[i] != 0 ? sum : 0; });
}

extern "C" __global__ void loss(const double* a, const double* y, double* delta, long long size,
                                double scale) {
  for (long long i = FIRST; i < size; i += STRIDE) delta[i] = a[i] != 0 ? scale * (a[i] - y[i]) : 0;
}

extern "C" __global__ void begin(long long* step, double* gradients, long long size) {
  if (FIRST == 0) ++*step;
  for (long long i = FIRST; i < size; i += STRIDE) gradients[i] = 0;
}

static __device__ unsigned long long mixed(unsigned long long z) {
  z *= 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

extern "C" __global__ void add_noise(const long long* step, double* gradients, long long size,
                                     double spread, long long key) {
  for (long long i = FIRST; i < size; i += STRIDE) {
    const unsigned long long bits = mixed(mixed(key) + *step * size + i);
    const double radius = sqrt(-2 * log(((bits >> 32) + 1) / 0x1p32));
    gradients[i] += spread * radius * cos(6.283185307179586 * (bits & 0xFFFFFFFF) / 0x1p32);
  }
}

extern "C" __global__ void descend(const double* gradients, double* weights, long long size,
                                   double rate) {
  for (long long i = FIRST; i < size; i += STRIDE) weights[i] -= rate * gradients[i];
}
