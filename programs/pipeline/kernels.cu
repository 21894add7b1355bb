// Every kernel strides over the grid, so any launch size gives the whole answer.
#define FIRST ((long long)blockIdx.x * blockDim.x + threadIdx.x)
#define STRIDE ((long long)gridDim.x * blockDim.x)

// A polynomial with no constant term; `coefficients` begins with that of the highest power.
static __device__ double polynomial(const double* coefficients, int degree, double x) {
  double value = 0;
  for (int k = 0; k < degree; ++k) value = (value + coefficients[k]) * x;
  return value;
}

// Each lane compacts its own words into its own places in `kept`, and pads them with zeros. The
// polynomial of those that find no room is summed in `rest`.
extern "C" __global__ void sift(const double* coefficients, const long long* words, double* rest,
                                long long* kept, long long count, long long room, int lanes,
                                int degree, double keep) {
  for (long long lane = FIRST; lane < lanes; lane += STRIDE) {
    long long place = lane;
    double total = 0;
    for (long long i = lane; i < count; i += lanes) {
      if (fabs(words[i] * 0x1p-63) > keep) continue;
      if (place < room) {
        kept[place] = words[i];
        place += lanes;
      } else {
        total += polynomial(coefficients, degree, words[i]);
      }
    }
    for (; place < room; place += lanes) kept[place] = 0;
    rest[lane] = total;
  }
}

extern "C" __global__ void transform(const double* coefficients, const long long* words,
                                     double* values, long long count, int degree) {
  for (long long i = FIRST; i < count; i += STRIDE) {
    values[i] = polynomial(coefficients, degree, words[i]);
  }
}

// Neighbouring threads read neighbouring values, and no two add to the same sum.
extern "C" __global__ void reduce(const double* values, double* sums, long long count, int lanes) {
  for (long long lane = FIRST; lane < lanes; lane += STRIDE) {
    double sum = 0;
    for (long long i = lane; i < count; i += lanes) sum += values[i];
    sums[lane] = sum;
  }
}
