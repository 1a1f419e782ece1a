// Interprets a Map's register program, an element to a thread. One kernel serves every dtype: each
// function works in the widest type of its class, and the result is rounded to the instruction's dtype.
#include "block.cuh"
#include "complex.cuh"

// These are as in src/program/map.rs.
constexpr int INPUTS = 8;
constexpr int INSTRUCTIONS = 64;
constexpr int REGISTERS = 8;
enum Function {
  ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, NEGATIVE, EQUAL, SELECT, MINIMUM, MAXIMUM, LESS, LESS_EQUAL, ABS,
  SQRT, EXP, LOG, LOG1P, SIN, COS, TANH, SIGMOID, LOG_ADD_EXP, CONJUGATE, IMAGINARY
};

enum Operation { LOAD, CONSTANT, CAST, APPLY, REQUIRE };

struct Instruction {
  u64 word;          // a constant, or what to leave in `refusal`
  u8 operation, function, dtype, target;
  u8 operands[3];    // registers, or the input to load
  u8 source_dtype;   // of the last operand, the input or the constant
};

struct MapJob {
  i64 count;
  i32 length, output_dtype;
  Instruction code[INSTRUCTIONS];
  Axes<INPUTS + 1> axes;
};

// Goes through the widest type of the source's class, which loses nothing.
SHARED void convert(void* target, i64 to, int dtype, const void* source, i64 from, int source_dtype) {
  if (source_dtype < U64) store(target, to, dtype, load<i64>(source, from, source_dtype));
  else if (source_dtype == U64) store(target, to, dtype, ((const u64*)source)[from]);
  else store(target, to, dtype, load<c128>(source, from, source_dtype));
}

template <class T> INLINE T ordering(int function, T a, T b) {
  switch (function) {
    case MINIMUM: return a < b || is_nan(a) ? a : b;
    case MAXIMUM: return a > b || is_nan(a) ? a : b;
    case EQUAL: return a == b;
    case LESS: return a < b;
    default: return a <= b;
  }
}

INLINE u64 apply(int function, u64 a, u64 b, bool is_signed) {
  switch (function) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return b == 0 ? 0 : !is_signed ? a / b : (i64)b == -1 ? -a : (u64)((i64)a / (i64)b);
    case POWER: return whole_power(a, b);
    case NEGATIVE: return -a;
    case ABS: return is_signed && (i64)a < 0 ? -a : a;
    default: return is_signed ? (u64)ordering<i64>(function, a, b) : ordering(function, a, b);
  }
}

INLINE f64 apply(int function, f64 a, f64 b) {
  switch (function) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case POWER: return pow(a, b);
    case NEGATIVE: return -a;
    case ABS: return fabs(a);
    case SQRT: return sqrt(a);
    case EXP: return exp_of(a);
    case LOG: return log(a);
    case LOG1P: return log1p_of(a);
    case SIN: return cis(a).im;
    case COS: return cis(a).re;
    case TANH: return tanh_of(a);
    case SIGMOID: {
      const f64 small = exp_of(-fabs(a));
      return (a < 0 ? small : 1) / (1 + small);
    }
    case LOG_ADD_EXP: return (a > b ? a : b) + log1p_of(exp_of(a == b ? 0 : -fabs(a - b)));
    default: return ordering(function, a, b);
  }
}

INLINE c128 apply(int function, c128 a, c128 b) {
  switch (function) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return quotient(a, b);
    case POWER: return complex_power(a, b);
    case NEGATIVE: return {-a.re, -a.im};
    case EQUAL: return {(f64)(a.re == b.re && a.im == b.im), 0};
    case ABS: return {norm(a), 0};
    case SQRT: return complex_sqrt(a);
    case EXP: return complex_exp(a);
    case LOG: return complex_log(a);
    case LOG1P: return complex_log1p(a);
    case SIN: case COS: return complex_sine(a, function == COS);
    case TANH: return complex_tanh(a);
    case CONJUGATE: return {a.re, -a.im};
    default: return {a.im, 0};
  }
}

INLINE c128 complex_at(const void* value, int dtype) {
  return dtype == C64 ? cast<c128>(*(const c64*)value) : *(const c128*)value;
}

KERNEL map(const void* in0, const void* in1, const void* in2, const void* in3, const void* in4, const void* in5,
           const void* in6, const void* in7, void* output, i32* refusal, JOB(MapJob)) {
  // Registers that are indexed at run time would otherwise live in local memory.
  __shared__ c128 registers[REGISTERS][THREADS];
  const i64 index = (first_block + blockIdx.x) * THREADS + threadIdx.x;
  if (index >= job.count) return;
#pragma unroll 1
  for (int line = 0; line < job.length; line++) {
    const Instruction& instruction = job.code[line];
    const int a = instruction.operands[0], function = instruction.function;
    void* value = &registers[instruction.target][threadIdx.x];
    const void* source = &registers[a][threadIdx.x];
    const void* second = &registers[instruction.operands[1]][threadIdx.x];
    int dtype = instruction.source_dtype;
    i64 offset = 0;
    if (instruction.operation == LOAD) {
      source = a < 4 ? (a < 2 ? (a ? in1 : in0) : a == 2 ? in2 : in3) : a < 6 ? (a == 4 ? in4 : in5) : a == 6 ? in6 : in7;
      offset = job.axes.offset_of(a, index);
    } else if (instruction.operation == CONSTANT) {
      *(u64*)value = instruction.word;
      source = value;
    } else if (instruction.operation == REQUIRE) {
      // The lowest refusal wins, whichever thread comes first.
      if (!*(const u8*)source) atomicMax(refusal, (i32)instruction.word);
      source = second;
    } else if (instruction.operation == APPLY && function == SELECT) {
      source = *(const u8*)source ? second : &registers[instruction.operands[2]][threadIdx.x];
    } else if (instruction.operation == APPLY) {
      if (dtype <= U64) {
        const u64 result = apply(function, load<u64>(source, 0, dtype), load<u64>(second, 0, dtype), dtype != U64);
        *(u64*)value = result, dtype = U64;
      } else if (dtype <= F64) {
        const f64 result = apply(function, load<f64>(source, 0, dtype), load<f64>(second, 0, dtype));
        *(f64*)value = result, dtype = F64;
      } else {
        const c128 result = apply(function, complex_at(source, dtype), complex_at(second, dtype));
        *(c128*)value = result, dtype = C128;
      }
      source = value;
    }
    convert(value, 0, instruction.dtype, source, offset, dtype);
  }
  const Instruction& last = job.code[job.length - 1];
  convert(output, job.axes.offset_of(INPUTS, index), job.output_dtype, &registers[last.target][threadIdx.x], 0, last.dtype);
}
