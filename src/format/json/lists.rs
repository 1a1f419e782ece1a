//! A tensor's numbers as nested lists. They are printed in batches, which take no notice of where rows end.

use bytemuck::cast_slice;
use half::{bf16, f16};

use super::shortest::{BATCH, Batch, Float, ROOM};
use super::window::{Vectorised, WINDOW, Window, prefetch};
use super::{halves, integer};
use crate::tensor::{DType, Element, Scalar, Shape};

/// Each number is written with a comma after it, as is the whole.
pub struct Lists<'a> {
    bytes: &'a mut [u8],
    at: usize,
    lengths: Shape,
    /// The items that the open list at each depth still lacks, but for the innermost.
    lacking: Shape,
    lacking_numbers: usize,
}

impl<'a> Lists<'a> {
    /// No length is zero, and `bytes` has room for all.
    pub fn open(bytes: &'a mut [u8], lengths: Shape) -> Self {
        bytes[..lengths.len()].fill(b'[');
        // A scalar's number is followed by no end of a list.
        let lacking_numbers = lengths.last().copied().unwrap_or(usize::MAX);
        let lacking = lengths[..lengths.len().saturating_sub(1)].into();
        Self { bytes, at: lengths.len(), lengths, lacking, lacking_numbers }
    }

    pub fn written(&self) -> usize {
        self.at
    }

    /// With the next numbers, which are of a real `dtype`.
    pub fn extend(&mut self, data: &[u8], dtype: DType) {
        match dtype {
            DType::Bool => data.iter().for_each(|&own| self.truth(own != 0)),
            DType::I8 => self.integers::<i8>(cast_slice(data)),
            DType::I16 => self.integers::<i16>(cast_slice(data)),
            DType::I32 => self.integers::<i32>(cast_slice(data)),
            DType::I64 => self.integers::<i64>(cast_slice(data)),
            DType::U8 => self.integers::<u8>(data),
            DType::U16 => self.integers::<u16>(cast_slice(data)),
            DType::U32 => self.integers::<u32>(cast_slice(data)),
            DType::U64 => self.integers::<u64>(cast_slice(data)),
            DType::F16 => self.halves::<f16>(cast_slice(data)),
            DType::BF16 => self.halves::<bf16>(cast_slice(data)),
            DType::F32 => self.floats::<f32>(cast_slice(data)),
            _ => self.floats::<f64>(cast_slice(data)),
        }
    }

    /// Ends a number of `length` bytes that has been written.
    #[inline(always)]
    fn end_number(&mut self, length: usize) {
        self.bytes[self.at + length] = b',';
        (self.at, self.lacking_numbers) = (self.at + length + 1, self.lacking_numbers - 1);
        if self.lacking_numbers == 0 {
            self.end_row();
        }
    }

    #[inline]
    fn end_row(&mut self) {
        let (rank, mut ended) = (self.lengths.len(), 1);
        for (lacking, &len) in self.lacking.iter_mut().zip(&self.lengths).rev() {
            *lacking -= 1;
            if *lacking > 0 {
                break;
            }
            (*lacking, ended) = (len, ended + 1);
        }
        let (mut at, opened) = (self.at - 1, if ended < rank { ended } else { 0 });
        if opened == 1 {
            self.bytes[at..at + 3].copy_from_slice(b"],[");
            at += 3;
        } else {
            for (byte, count) in [(b']', ended), (b',', 1), (b'[', opened)] {
                self.bytes[at..at + count].fill(byte);
                at += count;
            }
        }
        (self.at, self.lacking_numbers) = (at, self.lengths[rank - 1]);
    }

    #[inline(always)]
    fn number(&mut self, text: &str) {
        self.bytes[self.at..][..text.len()].copy_from_slice(text.as_bytes());
        self.end_number(text.len());
    }

    #[inline]
    fn truth(&mut self, value: bool) {
        self.bytes[self.at..][..5].copy_from_slice([b"false", b"true,"][usize::from(value)]);
        self.end_number(5 - usize::from(value));
    }

    fn integers<T: Element + itoa::Integer>(&mut self, numbers: &[T]) {
        for &number in numbers {
            let (is_negative, size) = match number.to_scalar() {
                Scalar::Signed(own) => (own < 0, own.unsigned_abs()),
                _ => (false, number.cast()),
            };
            match self.bytes[self.at..]
                .first_chunk_mut()
                .map(|room| integer::print(is_negative, size, room))
            {
                Some(length) => self.end_number(length),
                None => self.number(itoa::Buffer::new().format(number)),
            }
        }
    }

    fn floats<F: Float>(&mut self, numbers: &[F]) {
        let ((batches, rest), mut buffer) = (numbers.as_chunks(), zmij::Buffer::new());
        if !batches.is_empty() {
            Batches(self, batches).at_best_level();
        }
        rest.iter().for_each(|&number| self.number(float(&mut buffer, number)));
    }

    #[inline(always)]
    fn batch<F: Float, const EXPONENTS_TOO: bool>(
        &mut self,
        batch: &Batch<F>,
        values: &[F; BATCH],
    ) {
        let mut index = 0;
        while index < BATCH {
            // Apart from `self`, these stay in registers.
            let (bytes, mut at, first) = (&mut *self.bytes, self.at, index);
            let end = index + self.lacking_numbers.min(BATCH - index);
            while index < end
                && let Some(room) = bytes[at..].first_chunk_mut()
                && let Some(length) = batch.print::<EXPONENTS_TOO>(
                    index,
                    values[index].into().is_sign_negative(),
                    room,
                )
            {
                room[length % ROOM] = b',';
                (at, index) = (at + length + 1, index + 1);
            }
            (self.at, self.lacking_numbers) = (at, self.lacking_numbers - (index - first));
            if self.lacking_numbers == 0 {
                self.end_row();
            } else if index < end {
                self.number(float(&mut zmij::Buffer::new(), values[index]));
                index += 1;
            }
        }
    }

    fn halves<H: Element>(&mut self, numbers: &[H]) {
        let mut singles = [0.0; 8 * BATCH];
        for few in numbers.chunks(singles.len()) {
            singles
                .iter_mut()
                .zip(few)
                .for_each(|(single, &half)| *single = halves::shortest(half));
            self.floats(&singles[..few.len()]);
        }
    }
}

/// The shortest text that reads back to the same bits.
#[inline]
fn float<F: Float>(buffer: &mut zmij::Buffer, value: F) -> &str {
    match value.into() {
        wide if wide.is_finite() => buffer.format_finite(value),
        f64::INFINITY => "\"Infinity\"",
        f64::NEG_INFINITY => "\"-Infinity\"",
        _ => "\"NaN\"",
    }
}

struct Batches<'a, 'b, F>(&'a mut Lists<'b>, &'a [[F; BATCH]]);

impl<F: Float> Vectorised for Batches<'_, '_, F> {
    type Output = ();

    #[inline(always)]
    fn run<W: Window>(self) {
        let (Self(lists, batches), mut batch) = (self, Batch::new());
        for values in batches {
            // About the text of a batch.
            (0..3 * size_of::<F>())
                .for_each(|line| prefetch(lists.bytes, lists.at + line * WINDOW));
            batch.fill(values);
            if batch.has_exponents {
                lists.batch::<F, true>(&batch, values);
            } else {
                lists.batch::<F, false>(&batch, values);
            }
        }
    }
}
