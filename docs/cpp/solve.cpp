#include <cstdio>

#include "plain.h"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  Solver s;
  const int steps = 100;
  for (int done = 0; done < steps; done += 2) {
    plain_step(s, s.a, s.b);
    plain_step(s, s.b, s.a);
  }
  const double error = s.error(steps);
  if (s.rank == 0) std::printf("error after %d steps: %.1e\n", steps, error);
  MPI_Finalize();
  return error > 1e-12;
}
