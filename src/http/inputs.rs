//! Turns the tensors that a request gives into a job's inputs, fetching those that are stored.

use std::collections::{BTreeSet, HashMap};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::App;
use super::streams::Download;
use crate::error::{Error, Result, error, excerpt};
use crate::format::Source;
use crate::memory::Account;
use crate::pool::{Input, Streams};
use crate::store::{Name, Version};
use crate::tensor::{ContentKey, DType, Shape, Shown, Tensor, TensorType};

const FETCHED_AT_ONCE: usize = 8;

pub enum Given {
    Sent(Source),
    Stored(Reference),
}

/// A name, and whatever else the caller says of it, as when it sends an earlier reply back.
pub struct Reference {
    pub name: Name,
    pub etag: Option<String>,
    pub dtype: Option<DType>,
    pub shape: Option<Shape>,
}

impl Reference {
    pub fn to(name: Name) -> Self {
        Self { name, etag: None, dtype: None, shape: None }
    }

    fn check(&self, ty: &TensorType, current: ContentKey) -> Result<()> {
        let name = &self.name;
        if let Some(stale) =
            self.etag.as_ref().filter(|etag| etag.trim_matches('"') != current.to_string())
        {
            return Err(error!(
                Stale,
                "'{name}' now has the etag {current}, not {}",
                excerpt(stale)
            )
            .at("etag"));
        }
        if let Some(dtype) = self.dtype.filter(|&dtype| dtype != ty.dtype) {
            return Err(error!(Invalid, "'{name}' is {ty}, not {dtype}").at("dtype"));
        }
        if let Some(shape) = self.shape.as_ref().filter(|shape| shape[..] != *ty.shape()) {
            return Err(
                error!(Invalid, "'{name}' is {ty}, not of shape {}", Shown(shape)).at("shape")
            );
        }
        Ok(())
    }
}

impl Given {
    fn name(&self) -> Option<&Name> {
        if let Self::Stored(reference) = self { Some(&reference.name) } else { None }
    }
}

/// `given` pairs each tensor with its JSON pointer. Each name is resolved once, so a request sees
/// one version of it. `may_stream` is as in [`Route`](super::compute::Route).
pub async fn resolve(
    app: &App,
    given: Vec<(String, Given)>,
    may_stream: impl Fn(usize, Option<&TensorType>) -> bool,
    account: &Account,
) -> Result<(Vec<Input>, Streams)> {
    let has_stored = given.iter().any(|(_, given)| given.name().is_some());
    let Fetched { tensors, streamed } = match has_stored {
        true => Box::pin(fetch(app, &given, may_stream, account)).await?,
        false => Fetched::default(),
    };
    let (mut inputs, mut streams) = (Vec::with_capacity(given.len()), Streams::new());
    for (pointer, given) in given {
        let source = match given {
            Given::Sent(source) => source,
            Given::Stored(reference) => {
                let (source, key) = if let Some(version) = streamed.get(&reference.name) {
                    streams.push((
                        inputs.len(),
                        Box::new(Download::new(
                            &app.store,
                            reference.name.clone(),
                            version.clone(),
                        )),
                    ));
                    (Source::streamed(version.ty.clone(), Download::BLOCK_BYTES), version.key)
                } else {
                    let tensor = &tensors[&reference.name];
                    (Source::from(tensor.clone()), tensor.key().expect("it is stored"))
                };
                reference.check(source.ty(), key).map_err(|error| error.under(&pointer))?;
                source
            }
        };
        inputs.push(Input { source, pointer });
    }
    Ok((inputs, streams))
}

/// Each name that a request uses is in one of these.
#[derive(Default)]
struct Fetched {
    tensors: HashMap<Name, Tensor>,
    streamed: HashMap<Name, Version>,
}

async fn fetch(
    app: &App,
    given: &[(String, Given)],
    may_stream: impl Fn(usize, Option<&TensorType>) -> bool,
    account: &Account,
) -> Result<Fetched> {
    let uses =
        || given.iter().enumerate().filter_map(|(index, (_, given))| Some((index, given.name()?)));
    let at_first_use = |name: &Name, error: Error| {
        error.under(&given[uses().find(|(_, own)| *own == name).expect("it is used").0].0)
    };
    let candidates = uses()
        .filter(|&(index, _)| may_stream(index, None))
        .map(|(_, name)| name.clone())
        .collect();
    let mut streamed = too_large_to_cache(app, candidates)
        .await
        .map_err(|(name, error)| at_first_use(&name, error))?;
    for (index, name) in uses() {
        if streamed.get(name).is_some_and(|version| !may_stream(index, Some(&version.ty))) {
            streamed.remove(name);
        }
    }
    let names: BTreeSet<_> =
        uses().map(|(_, name)| name.clone()).filter(|name| !streamed.contains_key(name)).collect();
    app.store.check_room_for(&names).await?;
    let load = |name: Name| async move { (app.store.resolve(&name).await, name) };
    let mut loads = stream::iter(names).map(load).buffered(FETCHED_AT_ONCE);
    let mut tensors = HashMap::new();
    while let Some((tensor, name)) = loads.next().await {
        let tensor = tensor.map_err(|error| at_first_use(&name, error))?;
        account.pin_cache();
        tensors.insert(name, tensor);
    }
    Ok(Fetched { tensors, streamed })
}

/// All of `names` if together they would fill most of the budget, and otherwise none. What happens to
/// be cached makes no difference, so that a request is always cut the same way.
async fn too_large_to_cache(
    app: &App,
    names: BTreeSet<Name>,
) -> Result<HashMap<Name, Version>, (Name, Error)> {
    let (store, most) = (&app.store, app.budget.limit() / 4 * 3);
    let cached: Option<usize> =
        names.iter().map(|name| store.cached_type(name).map(|ty| ty.bytes())).sum();
    if cached.is_some_and(|bytes| bytes <= most) {
        return Ok(HashMap::new());
    }
    let describe = |name: Name| async move {
        match store.describe(&name).await {
            Ok(version) => Ok((name, version)),
            Err(error) => Err((name, error)),
        }
    };
    let versions: HashMap<_, _> =
        stream::iter(names).map(describe).buffered(2 * FETCHED_AT_ONCE).try_collect().await?;
    let bytes = versions
        .values()
        .map(|version: &Version| version.ty.bytes())
        .fold(0, usize::saturating_add);
    Ok(if bytes > most { versions } else { HashMap::new() })
}

/// JSON has no `float32`, so plain numbers must not widen the typed floats beside them.
pub fn adopt_typed_floats(inputs: &mut [Input]) -> Result<()> {
    let typed = inputs
        .iter()
        .filter(|input| !input.source.is_untyped())
        .map(|input| input.source.ty().dtype);
    let dtype = DType::promote_all(typed.clone()).filter(|_| typed.clone().any(DType::is_inexact));
    dtype.map_or(Ok(()), |dtype| inputs.iter_mut().try_for_each(|input| input.source.adopt(dtype)))
}
