// The products of ITEM that cuBLAS lacks or does badly. Integers are unsigned here, since their
// sums and products wrap alike. A long sum may be cut into parts, which lie one after another in
// the output for a reduction to add up.
#include "block.cuh"

typedef decltype(widen(ITEM{})) Number;

template <class T> INLINE T add(T a, T b) {
  if constexpr (same<ITEM, truth>) return a | b;
  else return a + b;
}

struct Adding {
  template <class T> INLINE T merge(T a, T b) const { return add(a, b); }
};

// The type in which short sums are collected, so that a long one does not drift.
template <class T> INLINE T collected(T x) { return x; }
INLINE f64 collected(f32 x) { return x; }
INLINE c128 collected(c64 z) { return cast<c128>(z); }

struct DirectJob {
  i64 teams, blocks_per_part;  // a team has one output
  i64 units, units_per_part;   // turns of the depth
  i32 team_size, output_dtype;
  Axes<3> outputs;  // strides of the left operand, the right one and the output
  Axes<2> depth;
};

// A team of threads to an output: for dot products, elementwise products and many tiny products.
KERNEL contract_direct(const ITEM* __restrict__ lhs, const ITEM* __restrict__ rhs, void* output, JOB(DirectJob)) {
  const Seat seat = take_seat<false>(job, first_block + blockIdx.x);
  const Offsets<3> start = job.outputs.at(seat.active ? seat.team : 0);

  auto total = collected(Number{});
#pragma unroll 1
  for (i64 turn = seat.first; turn < seat.end; turn += IN_FLIGHT * job.team_size) {
    ITEM a[IN_FLIGHT] = {}, b[IN_FLIGHT] = {};
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) {
      if (turn + j * job.team_size >= seat.end) break;
      const Offsets<2> offsets = job.depth.at(turn + j * job.team_size);
      a[j] = lhs[start.of[0] + offsets.of[0]];
      b[j] = rhs[start.of[1] + offsets.of[1]];
    }
    Number sum = widen(a[0]) * widen(b[0]);
#pragma unroll
    for (int j = 1; j < IN_FLIGHT; j++) sum = add(sum, widen(a[j]) * widen(b[j]));
    total = add(total, collected(sum));
  }
  total = merge_team(Adding{}, total, job.team_size, 1);
  if (seat.active && seat.member == 0) store(output, seat.part * job.teams + start.of[2], job.output_dtype, total);
}

#ifdef TILED
struct TiledJob {
  i64 batch_count, row_count, column_count, depth_count, depth_per_part;
  i32 output_dtype;
  i32 along_depth;  // bit 0 if the left operand is contiguous along the depth, bit 1 if the right is
  Axes<3> batch;
  Axes<2> rows;     // strides of the left operand and of the output
  Axes<2> columns;  // of the right operand and of the output
  Axes<2> depth;    // of both operands
};

constexpr int TILE = 64, SLAB = 16, SIDE = 16, EACH = TILE / SIDE;

// A block computes a 64 x 64 tile from slabs in shared memory, and a thread 4 x 4 of it.
KERNEL contract_tiled(const ITEM* __restrict__ lhs, const ITEM* __restrict__ rhs, void* output, JOB(TiledJob)) {
  __shared__ Number slabs[2][SLAB][TILE + 1];
  __shared__ Offsets<2> lines[2][TILE];
  __shared__ Offsets<2> turns[SLAB];
  const i64 across = (job.column_count + TILE - 1) / TILE, down = (job.row_count + TILE - 1) / TILE;
  const i64 block = first_block + blockIdx.x, band = divide(block, across), matrix = divide(band, down);
  const i64 part = divide(matrix, job.batch_count);
  const i64 first_row = (band - matrix * down) * TILE, first_column = (block - band * across) * TILE;
  const int extent[2] = {(int)min((i64)TILE, job.row_count - first_row), (int)min((i64)TILE, job.column_count - first_column)};
  const Offsets<3> start = job.batch.at(matrix - part * job.batch_count);
  const i64 end = min(job.depth_count, (part + 1) * job.depth_per_part);

  const int line = threadIdx.x % TILE, x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
  if (threadIdx.x / TILE == 0 && line < extent[0]) lines[0][line] = job.rows.at(first_row + line);
  if (threadIdx.x / TILE == 1 && line < extent[1]) lines[1][line] = job.columns.at(first_column + line);

  Number sums[EACH][EACH] = {};
#pragma unroll 1
  for (i64 first = part * job.depth_per_part; first < end; first += SLAB) {
    if (threadIdx.x < SLAB && first + threadIdx.x < end) turns[threadIdx.x] = job.depth.at(first + threadIdx.x);
    __syncthreads();
    // Past the edges the last element is loaded again, so that all the loads are in flight at once.
    constexpr int LOADS = TILE * SLAB / THREADS;
    const int height = min((i64)SLAB, end - first);
    ITEM items[2 * LOADS];
    int cell_turn[2 * LOADS], cell_line[2 * LOADS];
#pragma unroll
    for (int j = 0; j < 2 * LOADS; j++) {
      const int side = j / LOADS, cell = j % LOADS * THREADS + threadIdx.x;
      const bool along_depth = job.along_depth >> side & 1;
      cell_turn[j] = along_depth ? cell % SLAB : cell / TILE;
      cell_line[j] = along_depth ? cell / SLAB : cell % TILE;
      const i64 offset = lines[side][min(cell_line[j], extent[side] - 1)].of[0] + turns[min(cell_turn[j], height - 1)].of[side];
      items[j] = (side == 0 ? lhs : rhs)[start.of[side] + offset];
    }
#pragma unroll
    for (int j = 0; j < 2 * LOADS; j++) slabs[j / LOADS][cell_turn[j]][cell_line[j]] = cell_turn[j] < height ? widen(items[j]) : 0;
    __syncthreads();
#pragma unroll 4
    for (int turn = 0; turn < SLAB; turn++) {
      Number a[EACH], b[EACH];
#pragma unroll
      for (int i = 0; i < EACH; i++) a[i] = slabs[0][turn][y + i * SIDE], b[i] = slabs[1][turn][x + i * SIDE];
#pragma unroll
      for (int i = 0; i < EACH * EACH; i++) sums[i / EACH][i % EACH] = add(sums[i / EACH][i % EACH], a[i / EACH] * b[i % EACH]);
    }
  }
  const i64 origin = part * job.batch_count * job.row_count * job.column_count + start.of[2];
#pragma unroll
  for (int i = 0; i < EACH * EACH; i++) {
    const int row = y + i / EACH * SIDE, column = x + i % EACH * SIDE;
    if (row >= extent[0] || column >= extent[1]) continue;
    store(output, origin + lines[0][row].of[1] + lines[1][column].of[1], job.output_dtype, sums[i / EACH][i % EACH]);
  }
}
#endif
