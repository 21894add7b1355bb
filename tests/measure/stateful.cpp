// A library that keeps state in each of the ways that libraries do.
#include <vector>

struct Solver {
  std::vector<double> first, second;
  long calls = 0;
};

static double scratch[8], kept[8], factor, table[8];
static long calls;

static void through(double* work, const double* x, double* y, double by) {
  for (int i = 0; i < 8; i++) work[i] = by * x[i];
  for (int i = 0; i < 8; i++) y[i] = work[i];
}

extern "C" {
Solver* create() { return new Solver{std::vector<double>(8), std::vector<double>(8)}; }

void in_static(const double* x, double* y, double by) { through(scratch, x, y, by); }

void in_solver(const double* x, double* y, Solver* solver, double by) {
  through(solver->first.data(), x, y, by);
}

void in_own_half(const double* x, double* y, Solver* solver, double by) {
  solver->calls++;
  through((by < 3 ? solver->first : solver->second).data(), x, y, by);
}

void hand_over(const double* x, double* y, double by) {
  for (int i = 0; i < 8; i++) y[i] = by < 3 ? kept[i] = x[i] : kept[i] + 1;
}

void set_up(const double* x, double* y, double by) {
  if (by < 3) factor = 5;
  for (int i = 0; i < 8; i++) y[i] = factor * x[i];
}

void counted_and_lazy(const double* x, double* y, double by) {
  if (!calls++)
    for (int i = 0; i < 8; i++) table[i] = i;
  for (int i = 0; i < 8; i++) y[i] = by * x[i] + table[i];
}
}
