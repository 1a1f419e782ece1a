//! A buffer that fills from the network and is paid for as it fills.
//!
//! Paying for the declared length at once would let idle clients hold the whole budget.

use super::buffer::{HEAP_LIMIT, Storage};
use super::pages::{self, HUGE_PAGE};
use super::{ALIGNMENT, Account, Buffer, copy_bytes};
use crate::error::{Result, error};

/// Less progress than this does not count as a sign of life.
const SIGN_OF_LIFE: usize = 64 << 10;

#[derive(Debug)]
pub struct Spool {
    buffer: Buffer,
    capacity: usize,
    heard_at: usize,
}

impl Spool {
    /// Room for up to `capacity` bytes, which take address space but no memory until they arrive.
    pub fn new(account: &Account, capacity: usize) -> Result<Self> {
        let mut paid = 0;
        let storage = if capacity <= HEAP_LIMIT {
            Storage::Heap(Vec::new())
        } else {
            // Spare pages are resident already, so they are paid for whole.
            let spare = account.budget().spare.take(capacity);
            match spare.filter(|_| account.reserve_if_plentiful(capacity)) {
                Some(pages) => {
                    account.withdraw(capacity)?;
                    paid = capacity;
                    Storage::Pages(pages)
                }
                None => Storage::Pages(pages::map(capacity, HUGE_PAGE)?),
            }
        };
        let buffer = Buffer { storage, len: 0, paid, account: account.clone() };
        Ok(Self { buffer, capacity, heard_at: 0 })
    }

    pub fn len(&self) -> usize {
        self.buffer.len
    }

    pub async fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let start = self.len();
        self.extend(bytes.len()).await?;
        copy_bytes(&mut self.buffer[start..], bytes);
        Ok(())
    }

    /// Skips to where a tensor can be used in place.
    pub async fn align(&mut self) -> Result<()> {
        self.extend(self.len().next_multiple_of(ALIGNMENT) - self.len()).await
    }

    pub fn finish(self) -> Buffer {
        self.buffer.account.received();
        self.buffer
    }

    async fn extend(&mut self, bytes: usize) -> Result<()> {
        let Buffer { storage, len, paid, account } = &mut self.buffer;
        let end = *len + bytes;
        if end > self.capacity {
            account.check_possible(end.saturating_sub(*paid))?;
            return Err(error!(Malformed, "the body is longer than its Content-Length"));
        }
        if end > *paid {
            let step = if end > HUGE_PAGE { HUGE_PAGE } else { 16 << 10 };
            let due = end.next_multiple_of(step).min(self.capacity) - *paid;
            account.reserve(due).await?;
            account.withdraw(due)?;
            *paid += due;
        }
        if end - self.heard_at >= SIGN_OF_LIFE {
            self.heard_at = end;
            account.heard();
        }
        if let Storage::Heap(lines) = storage {
            lines.resize(paid.div_ceil(ALIGNMENT), bytemuck::Zeroable::zeroed());
        }
        *len = end;
        Ok(())
    }
}
