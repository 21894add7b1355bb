// As much of the CUDA runtime as the solver and an exported header need, for a machine with no
// GPU. A thread stands in for each stream, as on dse's cpu backend, and priorities are ignored.
#pragma once
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <set>
#include <thread>

#define __host__
#define __device__
enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation, cudaErrorNotReady };
enum cudaMemcpyKind { cudaMemcpyDefault };
enum { cudaStreamNonBlocking, cudaEventDisableTiming };
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = std::shared_future<void>*;

struct CUstream_st {
  std::mutex guard;
  std::condition_variable filled;
  std::deque<std::function<void()>> queue;  // An empty function ends the thread.
  std::thread thread{[this] {
    while (auto work = next()) work();
  }};

  std::function<void()> next() {
    std::unique_lock lock(guard);
    filled.wait(lock, [this] { return !queue.empty(); });
    auto work = std::move(queue.front());
    queue.pop_front();
    return work;
  }
};

namespace host {
inline std::set<cudaStream_t> streams;

// With no stream, the work is done at once.
inline cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  if (!stream) return work(), cudaSuccess;
  std::unique_lock lock(stream->guard);
  stream->queue.push_back(std::move(work));
  lock.unlock();
  return stream->filled.notify_one(), cudaSuccess;
}
}  // namespace host

inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return *event = new std::shared_future<void>, cudaSuccess;
}
inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  auto reached = std::make_shared<std::promise<void>>();
  *event = reached->get_future();
  return host::enqueue(stream, [reached] { reached->set_value(); });
}
inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return event->valid() ? host::enqueue(stream, [done = *event] { done.wait(); }) : cudaSuccess;
}
inline cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (!event->valid()) return cudaSuccess;
  const bool done = event->wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return done ? cudaSuccess : cudaErrorNotReady;
}
inline cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return cudaStreamWaitEvent(nullptr, event, 0);
}

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return host::streams.insert(*stream = new CUstream_st), cudaSuccess;
}
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}
inline cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  host::enqueue(stream, nullptr);
  stream->thread.join();
  host::streams.erase(stream);
  return delete stream, cudaSuccess;
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  std::shared_future<void> idle;
  cudaEventRecord(&idle, stream);
  return cudaEventSynchronize(&idle);
}
inline cudaError_t cudaDeviceSynchronize() {
  for (cudaStream_t stream : host::streams) cudaStreamSynchronize(stream);
  return cudaSuccess;
}

template <class T> cudaError_t cudaMalloc(T** memory, size_t bytes) {
  *memory = static_cast<T*>(std::malloc(bytes));
  return *memory || !bytes ? cudaSuccess : cudaErrorMemoryAllocation;
}
template <class T> cudaError_t cudaMallocHost(T** memory, size_t bytes) {
  return cudaMalloc(memory, bytes);
}
inline cudaError_t cudaFree(void* memory) { return std::free(memory), cudaSuccess; }
inline cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                                   cudaStream_t stream) {
  return host::enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}
inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}

struct cudaPitchedPtr { void* ptr; size_t pitch, xsize, ysize; };
struct cudaExtent { size_t width, height, depth; };
struct cudaMemcpy3DParms { cudaPitchedPtr srcPtr, dstPtr; cudaExtent extent; cudaMemcpyKind kind; };
inline cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* given, cudaStream_t stream) {
  return host::enqueue(stream, [p = *given] {
    auto row = [](cudaPitchedPtr in, size_t z, size_t y) {
      return static_cast<char*>(in.ptr) + (z * in.ysize + y) * in.pitch;
    };
    for (size_t z = 0; z < p.extent.depth; ++z)
      for (size_t y = 0; y < p.extent.height; ++y)
        std::memcpy(row(p.dstPtr, z, y), row(p.srcPtr, z, y), p.extent.width);
  });
}

inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) {
  return error ? "out of memory" : "no error";
}
