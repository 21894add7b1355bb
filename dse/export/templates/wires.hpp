// What a Schedule makes its transfers with. It frees them, and their pinned memory, at its end.
class Wires {
 protected:
  // A pointer of whatever type is wanted: dse has checked the types.
  struct Address {
    char* byte;
    Address(const void* p) : byte(static_cast<char*>(const_cast<void*>(p))) {}
    template <class T> operator T*() const { return reinterpret_cast<T*>(byte); }
  };
  struct Whole {
    long long number;
    template <class T, class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>>>
    operator T() const { return static_cast<T>(number); }
  };
  struct Run { int rank = -1, peer = 0; MPI_Aint start = 0; int count = 0; MPI_Aint offset = 0; };

  MPI_Comm all;  // A duplicate, so that the tags cannot meet the application's.
  int rank;

  Wires(MPI_Comm comm, int ranks) {
    int size;
    check(MPI_Comm_size(comm, &size));
    if (size != ranks)
      throw std::invalid_argument("This schedule's peers and counts are for " +
                                  std::to_string(ranks) + " ranks, not " + std::to_string(size));
    check(MPI_Comm_rank(comm, &rank));
    check(MPI_Comm_dup(comm, &all));
    owned(all, MPI_Comm_free);
  }
  ~Wires() {
    int finalized;
    MPI_Finalized(&finalized);
    // After an error, the other ranks may never come.
    if (!finalized && std::uncaught_exceptions() == exceptions)
      for (auto& release : releases) release();
  }
  Wires(const Wires&) = delete;
  Wires& operator=(const Wires&) = delete;

  template <class T> T mine(std::initializer_list<T> each) const { return each.begin()[rank]; }

  template <class T> static const T* temporary(const T& value) { return &value; }
  static void need(const void* memory, long long size, const char* field) {
    if (size && !memory) throw std::invalid_argument(std::string(field) + " is not set");
  }
  template <class Status> static void succeed(const char* op, Status status) {
    if (const auto code = static_cast<long long>(status))
      throw std::runtime_error(op + (" returned " + std::to_string(code)));
  }
  static void copy(Address to, Address from, std::size_t bytes, cudaStream_t stream) {
    if (bytes) check(cudaMemcpyAsync(to.byte, from.byte, bytes, cudaMemcpyDefault, stream));
  }
{% if wired.copies_blocks %}
  // `depth` slabs of `height` rows of `width` bytes. A pitch leads to the next row or slab.
  struct Block {
    int rank;
    std::size_t from, to, width, height, depth, from_pitch, to_pitch, from_slab, to_slab;
  };
  template <std::size_t count>
  void copy(Address to, Address from, const Block (&blocks)[count], cudaStream_t stream) const {
    for (const Block& k : blocks) {
      if (k.rank != rank) continue;
      cudaMemcpy3DParms p{};
      p.srcPtr = {from.byte + k.from, k.from_pitch, k.width, k.from_slab / k.from_pitch};
      p.dstPtr = {to.byte + k.to, k.to_pitch, k.width, k.to_slab / k.to_pitch};
      p.extent = {k.width, k.height, k.depth};
      p.kind = cudaMemcpyDefault;
      check(cudaMemcpy3DAsync(&p, stream));
    }
  }
{% endif %}

  char* pinned(std::size_t bytes) {
    void* memory = nullptr;
    if (bytes) check(cudaMallocHost(&memory, bytes));
    return static_cast<char*>(owned(memory, [](void** p) { cudaFreeHost(*p); }));
  }
  const int* kept(std::vector<int> numbers) { return lists.emplace_back(numbers).data(); }
  MPI_Datatype record(int bytes) {
    MPI_Datatype type;
    check(MPI_Type_contiguous(bytes, MPI_BYTE, &type));
    return committed(type);
  }
  // A view with gaps, by the length and stride of each axis, the fastest first.
  MPI_Datatype strided(MPI_Datatype type, std::vector<std::pair<int, MPI_Aint>> axes) {
    const MPI_Aint cell = width(type);
    for (auto [length, stride] : axes) {
      check(MPI_Type_create_hvector(length, 1, stride * cell, type, &type));
      committed(type);
    }
    return type;
  }
  MPI_Comm split(int color, int key) {
    MPI_Comm part;
    check(MPI_Comm_split(all, color, key, &part));
    return part == MPI_COMM_NULL ? part : owned(part, MPI_Comm_free);
  }

  template <class Init, class Runs>
  Messages messages(Init init, Address buffer, MPI_Datatype type, int tag, const Runs& runs) {
    Messages made;
    for (const Run& run : runs) {
      if (run.rank != rank) continue;
      MPI_Request request;
      check(init(buffer.byte + run.start * width(type), run.count, type, run.peer, tag, all,
                 &request));
      made.push_back(owned(request, MPI_Request_free));
    }
    return made;
  }

{% if may_block %}
  template <class Runs>
  Message message(Address buffer, MPI_Datatype type, int tag, const Runs& runs) {
    for (const Run& run : runs)
      if (run.rank == rank)
        return {buffer.byte + run.start * width(type), run.count, type, run.peer, tag};
    return {};
  }

{% endif %}
  // One call for each peer, however its runs are scattered.
  template <class Runs>
  OneSided one_sided(Address window, MPI_Aint bytes, bool passive, Address buffer,
                     MPI_Datatype type, const Runs& runs) {
    OneSided made{};
    check(MPI_Win_create(window.byte, bytes, 1, MPI_INFO_NULL, all, &made.window));
    owned(made.window, MPI_Win_free);
    if (passive) {
      check(MPI_Win_lock_all(MPI_MODE_NOCHECK, made.window));
      owned(made.window, [](MPI_Win* w) { MPI_Win_unlock_all(*w); });
    }
    struct Pieces { std::vector<int> counts; std::vector<MPI_Aint> here, there; };
    std::map<int, Pieces> peers;
    for (const Run& run : runs) {
      if (run.rank != rank) continue;
      peers[run.peer].counts.push_back(run.count);
      peers[run.peer].here.push_back(run.start * width(type));
      peers[run.peer].there.push_back(run.offset * width(type));
    }
    for (auto& [peer, p] : peers)
      made.accesses.push_back({buffer.byte, 1, scattered(p.counts, p.here, type),
                               peer, 0, 1, scattered(p.counts, p.there, type)});
    return made;
  }

 private:
  std::deque<std::function<void()>> releases;  // The latest first.
  std::deque<std::vector<int>> lists;
  const int exceptions = std::uncaught_exceptions();

  template <class T, class Free> T owned(T handle, Free free) {
    releases.push_front([=]() mutable { free(&handle); });
    return handle;
  }
  static MPI_Aint width(MPI_Datatype type) {
    int bytes;
    check(MPI_Type_size(type, &bytes));
    return bytes;
  }
  MPI_Datatype committed(MPI_Datatype type) {
    check(MPI_Type_commit(&type));
    return owned(type, MPI_Type_free);
  }
  MPI_Datatype scattered(std::vector<int>& counts, std::vector<MPI_Aint>& at, MPI_Datatype type) {
    const int pieces = static_cast<int>(counts.size());
    check(MPI_Type_create_hindexed(pieces, counts.data(), at.data(), type, &type));
    return committed(type);
  }
};
