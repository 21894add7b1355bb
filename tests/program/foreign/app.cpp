#include "app.h"

#include <cstring>

int mangled(double*) { return 0; }
int send(double*) { return 0; }
namespace app { void inner(int) {} }

extern "C" {
int scale(std::size_t n, real by, const real* x, real* y, cudaStream_t stream) noexcept {
  for (std::size_t i = 0; i < n; ++i) y[i] = by * x[i];
  return stream != nullptr;
}
void backwards(real* out, const real* in, int64_t n) { scale(n, 2, in, out); }
void line(const real x[], real y[], int n, Line l) {
  for (int i = 0; i < n; ++i) y[i] = l.slope * x[i] + l.offset;
}
void from_view(View view, real* y) { scale(view.shape[0] * view.shape[1], 2, view.data, y); }
void by_reference(const real* x, real* y, const int& n, const Line& l, const char* word) {
  if (!std::strcmp(word, "go")) line(x, y, n, l);
}
Outcome fail_when(real* y, int n, int calls_before, Solver* solver) {
  for (int i = 0; i < n; ++i) y[i] = 1;
  return calls_before >= 0 && solver->calls++ == calls_before ? Outcome::diverged : Outcome::fine;
}
int64_t wide_status(real* y) { return *y = 1, int64_t{1} << 40; }
Solver* solver_create(int n) { return new Solver(n); }
Mesh* mesh_create() { return reinterpret_cast<Mesh*>(new int); }
real* solver_field(Solver* solver) { return solver->field.data(); }
void solver_step(void* solver, const real* x) {
  for (real& cell : static_cast<Solver*>(solver)->field) cell += *x++;
}
Line line_through(real y0, real y1) { return {y1 - y0, float(y0)}; }
void fortran_() {}
}
