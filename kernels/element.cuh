// The element types, and casts between them as NumPy's astype does them. NVRTC has no headers.
#pragma once

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

struct truth { u8 bit; };
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
template <class T> struct alignas(2 * sizeof(T)) Complex { T re, im; };
typedef Complex<f32> c64;
typedef Complex<f64> c128;

// In the order of `DType` in src/tensor/dtype.rs.
enum DType { BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128 };

#define INLINE __device__ __forceinline__
// Not inlined, so that each of the library's long routines is compiled once.
#define SHARED __device__ __noinline__

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_complex = same<T, c64> || same<T, c128>;
template <class T> constexpr bool is_float = same<T, f32> || same<T, f64>;

template <class T> INLINE Complex<T> operator+(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> INLINE Complex<T> operator-(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
template <class T> INLINE Complex<T> operator*(Complex<T> a, T b) { return {a.re * b, a.im * b}; }
template <class T> INLINE Complex<T> operator*(Complex<T> a, Complex<T> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
SHARED c128 cis(f64 angle) { return {cos(angle), sin(angle)}; }

template <class T> INLINE bool is_nan(T x) { return x != x; }
template <class T> INLINE bool is_nan(Complex<T> z) { return z.re != z.re || z.im != z.im; }
INLINE f64 infinity() { return __longlong_as_double(0x7ffLL << 52); }
INLINE f64 not_a_number() { return __longlong_as_double(0xfffLL << 51); }

// An element as a type that has arithmetic, exactly.
template <class T> INLINE T widen(T x) { return x; }
INLINE i32 widen(i8 x) { return x; }
INLINE i32 widen(i16 x) { return x; }
INLINE u32 widen(u8 x) { return x; }
INLINE u32 widen(u16 x) { return x; }
INLINE u32 widen(truth x) { return x.bit; }
INLINE f32 widen(bf16 x) { return __uint_as_float((u32)x.bits << 16); }

#ifdef __CUDA_ARCH__
INLINE f32 widen(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
INLINE f16 nearest_f16(f32 x) {
  f16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
  return half;
}
#else
// For the CUDA double, which compiles this text for the host.
INLINE f32 widen(f16 x) { return __builtin_bit_cast(_Float16, x.bits); }
INLINE f16 nearest_f16(f32 x) { return {__builtin_bit_cast(u16, (_Float16)x)}; }
#endif

INLINE bf16 nearest_bf16(f32 x) {
  u32 bits = __float_as_uint(x);
  return {(u16)(is_nan(x) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

// Narrows so that a second rounding, to a half type, gives what one rounding would have.
INLINE f32 round_to_odd(f32 x) { return x; }
template <class T> INLINE f32 round_to_odd(T x) {
  f32 nearest = (f32)(f64)x;
  f64 exact = fabs((f64)x), rounded = fabs((f64)nearest);
  return __uint_as_float((__float_as_uint(nearest) - (rounded > exact)) | (rounded != exact));
}

template <class To, class From> INLINE To cast(From element) {
  auto x = widen(element);
  if constexpr (is_complex<From>) {
    if constexpr (is_complex<To>) return {(decltype(To::re))x.re, (decltype(To::re))x.im};
    else if constexpr (same<To, truth>) return {(u8)(x.re != 0 || x.im != 0)};
    else return cast<To>(x.re);
  } else if constexpr (is_complex<To>) return {(decltype(To::re))x, 0};
  else if constexpr (same<To, truth>) return {(u8)(x != 0)};
  else if constexpr (same<To, f16>) return nearest_f16(round_to_odd(x));
  else if constexpr (same<To, bf16>) return nearest_bf16(round_to_odd(x));
  else if constexpr (is_float<To> || !is_float<decltype(x)>) return (To)x;
  // Through 64 bits, so that a float wraps into a narrow integer as it does on the CPU.
  else return (To)(is_nan(x) ? 0 : x >= 9223372036854775808.0 ? (u64)x : (u64)(i64)x);
}

// Writes `value` as element `index` of an array whose dtype is only known at run time.
template <class From> INLINE void store(void* array, i64 index, int dtype, From value) {
  switch (dtype) {
    case BOOL: ((truth*)array)[index] = cast<truth>(value); break;
    case I8: case U8: ((u8*)array)[index] = cast<u8>(value); break;
    case I16: case U16: ((u16*)array)[index] = cast<u16>(value); break;
    case I32: case U32: ((u32*)array)[index] = cast<u32>(value); break;
    case I64: case U64: ((u64*)array)[index] = cast<u64>(value); break;
    case F16: ((f16*)array)[index] = cast<f16>(value); break;
    case BF16: ((bf16*)array)[index] = cast<bf16>(value); break;
    case F32: ((f32*)array)[index] = cast<f32>(value); break;
    case F64: ((f64*)array)[index] = cast<f64>(value); break;
    case C64: ((c64*)array)[index] = cast<c64>(value); break;
    default: ((c128*)array)[index] = cast<c128>(value); break;
  }
}

// Reads element `index` of an array whose dtype is only known at run time.
template <class To> INLINE To load(const void* array, i64 index, int dtype) {
  switch (dtype) {
    case BOOL: case U8: return cast<To>(((const u8*)array)[index]);
    case I8: return cast<To>(((const i8*)array)[index]);
    case I16: return cast<To>(((const i16*)array)[index]);
    case I32: return cast<To>(((const i32*)array)[index]);
    case I64: return cast<To>(((const i64*)array)[index]);
    case U16: return cast<To>(((const u16*)array)[index]);
    case U32: return cast<To>(((const u32*)array)[index]);
    case U64: return cast<To>(((const u64*)array)[index]);
    case F16: return cast<To>(((const f16*)array)[index]);
    case BF16: return cast<To>(((const bf16*)array)[index]);
    case F32: return cast<To>(((const f32*)array)[index]);
    case F64: return cast<To>(((const f64*)array)[index]);
    case C64: return cast<To>(((const c64*)array)[index]);
    default: return cast<To>(((const c128*)array)[index]);
  }
}
