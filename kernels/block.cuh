// What every kernel shares: the shape of a launch, loop nests, teams, and merging across a block.
#pragma once
#include "element.cuh"

// These two are also in src/device/cuda/jobs.rs.
constexpr int THREADS = 256;
constexpr int MAX_AXES = 32;

// Two blocks allow 128 registers a thread. Left to itself, the assembler spills to fit more blocks.
#define KERNEL_OF(blocks) extern "C" __global__ void __launch_bounds__(THREADS, blocks)
#define KERNEL KERNEL_OF(2)

// A kernel's last two parameters. A long grid is launched a stretch at a time, so that it can be
// cancelled, and `first_block` is where this stretch starts.
#define JOB(Type) i64 first_block, const __grid_constant__ Type job

// Division in 64 bits takes four times as long, and is seldom needed.
INLINE i64 divide(i64 dividend, i64 divisor) {
  return (dividend | divisor) >> 32 ? dividend / divisor : (u32)dividend / (u32)divisor;
}

template <int N> struct Offsets { i64 of[N]; };

// A loop nest over N operands, innermost axis first. It has at least one axis.
template <int N> struct Axes {
  i64 rank;
  i64 length[MAX_AXES];
  i64 stride[N][MAX_AXES];

  // Each operand's offset, in elements, at turn `index`.
  INLINE Offsets<N> at(i64 index) const {
    Offsets<N> offsets = {};
    int axis = 0;
#pragma unroll 1
    for (; axis + 1 < (int)rank; axis++) {
      i64 outer = divide(index, length[axis]);
#pragma unroll
      for (int i = 0; i < N; i++) offsets.of[i] += (index - outer * length[axis]) * stride[i][axis];
      index = outer;
    }
#pragma unroll
    for (int i = 0; i < N; i++) offsets.of[i] += index * stride[i][axis];
    return offsets;
  }

  // The same for one operand, which may be chosen at run time.
  INLINE i64 offset_of(int operand, i64 index) const {
    i64 offset = 0;
    int axis = 0;
#pragma unroll 1
    for (; axis + 1 < (int)rank; axis++) {
      const i64 outer = divide(index, length[axis]);
      offset += (index - outer * length[axis]) * stride[operand][axis];
      index = outer;
    }
    return offset + index * stride[operand][axis];
  }
};

// The loads that a thread of a team has in flight, as in src/device/cuda/geometry.rs.
constexpr int IN_FLIGHT = 4;

// A thread's place in a job whose units are shared out as `Teams` in src/device/cuda/geometry.rs says.
struct Seat {
  i64 part, team;
  i64 first, end;  // its units, which are a team's size apart
  int member;
  bool active;     // false in a block's spare teams, which have no units but must still merge
};

// A team's members are neighbouring threads or, if INTERLEAVED, neighbouring threads are in different teams.
template <bool INTERLEAVED, class Job> INLINE Seat take_seat(const Job& job, i64 block) {
  const i64 part = divide(block, job.blocks_per_part);
  const int across = THREADS / job.team_size;
  const int member = INTERLEAVED ? threadIdx.x / across : threadIdx.x & (job.team_size - 1);
  const i64 team = (block - part * job.blocks_per_part) * across + (INTERLEAVED ? threadIdx.x & (across - 1) : threadIdx.x / job.team_size);
  const bool active = team < job.teams;
  const i64 end = active ? min(job.units, (part + 1) * job.units_per_part) : 0;
  return {part, team, part * job.units_per_part + member, end, member, active};
}

template <class T> INLINE T shuffle_xor(T value, int distance) {
  static_assert(sizeof(T) % 4 == 0);
  u32 words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (u32& word : words) word = __shfl_xor_sync(0xffffffffu, word, distance);
  memcpy(&value, words, sizeof(T));
  return value;
}

// Merges the states of each team of `size` threads that are `spacing` apart, in a fixed order.
// Both are powers of two. The whole block must call it, and each team's first thread has the result.
template <class Fold, class State> INLINE State merge_team(const Fold& fold, State state, int size, int spacing) {
  __shared__ State exchange[THREADS];
#pragma unroll 1
  for (int distance = spacing * size / 2; distance >= spacing; distance /= 2) {
    State other;
    if (distance < 32) {
      other = shuffle_xor(state, distance);
    } else {
      exchange[threadIdx.x] = state;
      __syncthreads();
      other = exchange[threadIdx.x ^ distance];
      __syncthreads();
    }
    state = fold.merge(state, other);
  }
  return state;
}
