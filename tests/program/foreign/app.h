/* A header as applications have them. */
#ifndef APP_H
#define APP_H
#include <cstddef>
#include <cstdint>
#include <vector>

#if defined(_WIN32)
#define APP_API __declspec(dllexport)
#else
#define APP_API __attribute__((visibility("default")))
#endif
#define APP_AXES 2

typedef struct CUstream_st* cudaStream_t;
using real = double;

class Solver {
 public:
  explicit Solver(int n) : field(n, 1.0) {}
  std::vector<real> field;
  int calls = 0;
};
struct Mesh;
struct Line { real slope; float offset; };
typedef struct { const real* data; int shape[APP_AXES]; } View;
enum class Outcome { fine, diverged = 7 };

template <class T> inline T twice(T x) { return 2 * x; }
int mangled(double* x);

#ifdef __cplusplus
extern "C" {
#endif
APP_API int scale(std::size_t n, real by, const real* __restrict__ x, real* __restrict__ y,
                  cudaStream_t stream = nullptr) noexcept;  // y = by * x; (no stream: 0)
void backwards(real* out, const real* in, int64_t n);
void line(const real x[], real[], int, Line);
void from_view(View view, real* y);
void by_reference(const real* x, real* y, const int& n, const Line& line, const char* word);
Outcome fail_when(real* y, int n, int calls_before, Solver* solver);
int64_t wide_status(real* y);
Solver* solver_create(int n);
Mesh* mesh_create(void);
real* solver_field(Solver* solver);
void solver_step(void* solver, const real* x);
Line line_through(real y0, real y1);
#ifdef __cplusplus
}
#endif
#endif
