// The solver's kernel library.
#pragma once
#include <cuda_runtime.h>

// Sets the rows from `start` up to `stop` of v to the mean of their four neighbours in u, and adds
// the squares of the changes to `norm`. The first and last columns are walls, held at zero.
extern "C" cudaError_t sweep(double* v, const double* u, double* norm, int start, int stop,
                             int width, cudaStream_t stream);

extern "C" const char* jacobi_device();
