//! Turns a job's inputs into tensors, each distinct source once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::cancel::Cancel;
use crate::error::Result;
use crate::format::Source;
use crate::memory::Account;
use crate::offload::offload;
use crate::tensor::Tensor;

#[derive(Clone)]
pub struct Input {
    pub source: Source,
    /// A JSON pointer to it in the request.
    pub pointer: String,
}

/// What loading will spend, and `more`. Fails if that could never be had.
pub fn bytes(inputs: &[Input], account: &Account, more: usize) -> Result<usize> {
    let sources = || inputs.iter().map(|input| &input.source);
    let distinct: foldhash::HashMap<_, _> =
        sources().map(|source| (source.identity(), source.memory_needed())).collect();
    let needed = distinct.into_values().fold(more, usize::saturating_add);
    // Stored inputs are on the cache's accounts, but have to be in memory at the same time.
    let stored: HashMap<_, _> =
        sources().filter_map(|source| Some((source.key()?, source.ty().bytes()))).collect();
    account.check_possible(needed.saturating_add(stored.values().sum())).map(|()| needed)
}

/// `None` for an input that is streamed.
pub async fn load(
    inputs: Vec<Input>,
    account: &Account,
    cancel: &Cancel,
) -> Result<Vec<Option<Tensor>>> {
    let effort =
        inputs.iter().map(|input| input.source.effort() + 64).fold(0, usize::saturating_add);
    let (account, cancel) = (account.clone(), cancel.clone());
    offload(effort, move || {
        let mut loaded = foldhash::HashMap::<_, Tensor>::default();
        let load = |Input { source, pointer }: &Input| {
            cancel.check()?;
            Ok(match loaded.entry(source.identity()) {
                _ if source.is_streamed() => None,
                Entry::Occupied(earlier) => Some(earlier.get().clone()),
                Entry::Vacant(first) => {
                    let tensor = source.clone().load(&account, &cancel);
                    Some(first.insert(tensor.map_err(|error| error.under(pointer))?).clone())
                }
            })
        };
        inputs.iter().map(load).collect()
    })
    .await
}
