// The solver's kernel library.
#pragma once
#include <cuda_runtime.h>

// Sets `rows` rows of v to the mean of their four neighbours in u, which starts one row higher.
// The first and last columns are walls, held at zero. Returns a cudaError_t.
extern "C" int jacobi_sweep(const double* u, double* v, int rows, int width, cudaStream_t stream);

extern "C" const char* jacobi_device();
