// Checks and times the solver's own step, that step as edited by hand, and
// the schedules that dse exported.
#include <cstdio>
#include <functional>
#include <memory>

#include "advised.h"
#include "solver.h"

#include "baseline.hpp"
#include "best.hpp"
#include "edited.hpp"

namespace exported = schedule_jacobi;
static_assert(exported::setting_height == HEIGHT && exported::setting_width == WIDTH);

// A Schedule keeps its pointers, so there is one for each direction.
template <class Schedule> std::function<void()> two_steps(const Solver& s) {
  auto from = [&](double* u, double* v) {
    exported::Bindings b;
    b.buffer_u = u, b.buffer_v = v;
    b.buffer_to_up = s.to_up, b.buffer_to_down = s.to_down;
    b.buffer_from_up = s.from_up, b.buffer_from_down = s.from_down;
    return std::make_shared<Schedule>(b);
  };
  auto even = from(s.a, s.b), odd = from(s.b, s.a);
  return [=] { even->iteration(), odd->iteration(); };
}

struct Contender {
  const char* name;
  std::function<void()> two_steps;
  std::vector<double> seconds = {};
  double error = 0;
};

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  Solver s;
  cudaEvent_t packed[2];
  for (auto& event : packed) ok(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  std::vector<Contender> all = {
      {"solver", [&] { s.step(s.a, s.b), s.step(s.b, s.a); }},
      {"by hand",
       [&] { step_as_advised(s, s.a, s.b, packed), step_as_advised(s, s.b, s.a, packed); }},
      {"baseline", two_steps<exported::baseline::Schedule>(s)},
      {"edited", two_steps<exported::edited::Schedule>(s)},
      {"best", two_steps<exported::best::Schedule>(s)},
  };
  // They take turns, so that a change in the machine's speed hits all alike.
  const int rounds = 21, steps = 20;
  for (int round = 0; round < rounds; ++round) {
    for (auto& each : all) {
      s.reset();
      MPI_Barrier(MPI_COMM_WORLD);
      double seconds = -MPI_Wtime();
      for (int done = 0; done < steps; done += 2) each.two_steps();
      seconds += MPI_Wtime();
      MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
      each.seconds.push_back(seconds / steps);
      each.error = std::max(each.error, s.error(steps));
    }
  }
  bool wrong = false;
  if (s.rank == 0) std::printf("us a step, measured on %s: median (quartiles)\n", jacobi_device());
  for (auto& [name, _, seconds, error] : all) {
    std::sort(seconds.begin(), seconds.end());
    wrong |= error > 1e-12;
    if (s.rank == 0)
      std::printf("%-9s %7.1f (%.1f to %.1f)  error %.1e\n", name, 1e6 * seconds[rounds / 2],
                  1e6 * seconds[rounds / 4], 1e6 * seconds[3 * rounds / 4], error);
  }
  all.clear();
  for (auto event : packed) cudaEventDestroy(event);
  MPI_Finalize();
  return wrong;
}
