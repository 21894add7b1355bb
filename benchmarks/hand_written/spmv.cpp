// SpMV's schedule as written, the way an application would issue it.
#include <mpi.h>

#include <chrono>
#include <vector>

extern "C" {
int cuLaunchKernel(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void*, void**, void**);
int cuEventRecord(void*, void*);
int cuEventSynchronize(void*);
}

static void launch(int threads) {
  void* arguments[6] = {};
  cuLaunchKernel(nullptr, (threads + 255) / 256, 1, 1, 256, 1, 1, 0, nullptr, arguments, nullptr);
}

// The seconds that the iterations take, on two ranks.
extern "C" double iterate(int iterations, int rows, int sent, int received) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::vector<double> out(sent), halo(received);
  MPI_Request send, receive;
  MPI_Send_init(out.data(), sent, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &send);
  MPI_Recv_init(halo.data(), received, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &receive);
  MPI_Barrier(MPI_COMM_WORLD);
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < iterations; ++i) {
    launch(sent);
    cuEventRecord(nullptr, nullptr);
    cuEventSynchronize(nullptr);
    MPI_Start(&send);
    MPI_Start(&receive);
    launch(rows);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    launch(rows);
    launch(rows);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    cuEventRecord(nullptr, nullptr);
    cuEventSynchronize(nullptr);
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  MPI_Request_free(&send);
  MPI_Request_free(&receive);
  return taken.count();
}
