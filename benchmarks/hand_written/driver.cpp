// A stand-in for libcuda.so.1. Each call takes 1.5 µs, and is noted so that callers can be compared.
#include <chrono>
#include <cstdint>

static uint64_t digest;

static int call(uint64_t kind, uint64_t detail = 0) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(1500);
  digest = (digest * 31 + kind) * 31 + detail;
  while (std::chrono::steady_clock::now() < end) {}
  return 0;
}

extern "C" {
int cuInit(unsigned) { return 0; }
int cuLaunchKernel(void*, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned, void*, void**, void**) { return call(1, blocks * threads); }
int cuEventRecord(void*, void*) { return call(2); }
int cuEventSynchronize(void*) { return call(3); }

// Of the calls since the last time that it was asked for.
uint64_t take_digest() {
  const uint64_t taken = digest;
  digest = 0;
  return taken;
}
}
