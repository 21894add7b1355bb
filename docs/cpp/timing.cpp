// Checks and times the plain step, the step with the edits typed in, and one that dse exported.
#include <cstdio>
#include <functional>
#include <memory>

#include "overlapped.h"
#include "plain.h"

#include "best.hpp"

namespace exported = schedule_jacobi;
static_assert(exported::setting_height == HEIGHT && exported::setting_width == WIDTH);

using Step = std::function<void(double* u, double* v)>;

// A Schedule keeps its pointers, so there is one for each direction.
Step exported_step(const Solver& s) {
  auto from = [&](double* u, double* v) {
    exported::Bindings b;
    b.buffer_u = u, b.buffer_v = v, b.buffer_norm = s.norm;
    b.buffer_mine = s.mine, b.buffer_total = s.total;
    return std::make_shared<exported::Schedule>(b);
  };
  auto even = from(s.a, s.b), odd = from(s.b, s.a);
  return [=, &s](double* u, double*) { (u == s.a ? even : odd)->iteration(); };
}

struct Contender {
  const char* name;
  Step step;
  std::vector<double> seconds = {};
  double error = 0;
};

// Returns whether every answer is right.
bool compare(Solver& s) {
  Overlapped overlapped;
  std::vector<Contender> all = {
      {"plain", [&](double* u, double* v) { plain_step(s, u, v); }},
      {"overlapped", [&](double* u, double* v) { overlapped.step(s, u, v); }},
      {"exported", exported_step(s)},
  };
  // They take turns, so that a change in the machine's speed hits all alike.
  const int rounds = 21, steps = 20;
  for (int round = 0; round < rounds; ++round) {
    for (auto& each : all) {
      s.reset();
      MPI_Barrier(MPI_COMM_WORLD);
      double seconds = -MPI_Wtime();
      for (int done = 0; done < steps; done += 2) {
        each.step(s.a, s.b);
        each.step(s.b, s.a);
      }
      seconds += MPI_Wtime();
      MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
      each.seconds.push_back(seconds / steps);
      each.error = std::max(each.error, s.error(steps));
    }
  }
  bool right = true;
  if (s.rank == 0) std::printf("us a step, measured on %s: median (quartiles)\n", jacobi_device());
  for (auto& [name, _, seconds, error] : all) {
    std::sort(seconds.begin(), seconds.end());
    right &= error <= 1e-12;
    if (s.rank == 0)
      std::printf("%-10s %7.1f (%.1f to %.1f)  error %.1e\n", name, 1e6 * seconds[rounds / 2],
                  1e6 * seconds[rounds / 4], 1e6 * seconds[3 * rounds / 4], error);
  }
  return right;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  Solver s;
  const bool right = compare(s);
  MPI_Finalize();
  return !right;
}
