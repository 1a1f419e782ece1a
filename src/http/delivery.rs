//! Where a job's outputs go: into the store, or into the reply.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use super::fields::Fields;
use super::members::{Members, named_members};
use super::reply::Reply;
use super::request::Request;
use super::stored::StoredTensor;
use crate::error::{At, Result, error, excerpt, nearest};
use crate::format::Format;
use crate::format::json::{Encoding, Json, Wrapping, other_size};
use crate::program::Output;
use crate::store::{Name, Writer};
use crate::tensor::Tensor;

type Outputs = Vec<(Arc<str>, Tensor)>;

/// The `store` field: for some outputs, the name to store each under.
#[derive(Default)]
pub struct Destinations(HashMap<String, Name>);

impl Destinations {
    pub fn decode(fields: &mut Fields) -> Result<Self> {
        let read = fields.optional("store", |json| {
            let mut taken = HashSet::new();
            let destination = |(output, name): (String, Json)| {
                let name = name.string().and_then(|name| Name::parse(&name)).at(&output)?;
                if !taken.insert(name.clone()) {
                    return Err(
                        error!(Invalid, "two outputs would be stored as '{name}'").at(output)
                    );
                }
                Ok((output, name))
            };
            named_members(json, "outputs to store")?.into_iter().map(destination).collect()
        });
        read.map(|names| Self(names.unwrap_or_default()))
    }

    /// Those of the `accepted` formats that the reply can have.
    pub fn formats<'a>(&self, accepted: &'a [Format]) -> Result<&'a [Format]> {
        match accepted {
            _ if self.0.is_empty() => Ok(accepted),
            _ if accepted.contains(&Format::Json) => Ok(&[Format::Json]),
            _ => Err(error!(
                NotAcceptable,
                "with 'store' the reply only describes the result; accept {}",
                Format::Json.media_type()
            )),
        }
    }
}

pub struct Delivery {
    destinations: Destinations,
    reply: Reply,
}

impl Delivery {
    pub fn new(
        destinations: Destinations,
        formats: &[Format],
        encoding: Encoding,
        names_outputs: bool,
        outputs: &[Output],
    ) -> Result<Self> {
        let names: HashSet<_> = outputs
            .iter()
            .filter(|_| !destinations.0.is_empty())
            .map(|output| &*output.name)
            .collect();
        if let Some(unknown) = destinations.0.keys().filter(|name| !names.contains(&name[..])).min()
        {
            let near =
                excerpt(nearest(unknown, outputs.iter().take(256).map(|output| &*output.name)));
            return Err(error!(
                Invalid,
                "there is no output '{}'; did you mean '{near}'?",
                excerpt(unknown)
            )
            .at(unknown)
            .at("store"));
        }
        let sent = outputs.iter().filter(|output| !destinations.0.contains_key(&*output.name));
        let sent: Vec<_> = sent.map(|output| (&*output.name, &output.ty)).collect();
        let wrapping = if names_outputs { Wrapping::Outputs } else { Wrapping::Object };
        Ok(Self { reply: Reply::choose(formats, encoding, wrapping, &sent)?, destinations })
    }

    /// The most that responding will allocate.
    pub fn bytes(&self) -> usize {
        // A description has a name, an etag, a dtype and a shape.
        const DESCRIPTION_BYTES: usize = 2048;
        let described =
            self.destinations.0.keys().map(|output| other_size(output, DESCRIPTION_BYTES));
        described.fold(self.reply.bytes, usize::saturating_add)
    }

    pub async fn respond(self, outputs: Outputs, request: Request<'_>) -> Result<Response> {
        let (sent, described) = match self.destinations.0.is_empty() {
            true => (outputs, Vec::new()),
            false => Box::pin(self.store(outputs, request)).await?,
        };
        let body = self.reply.encode(sent, described, request.account, request.cancel).await?;
        Ok(([(CONTENT_TYPE, HeaderValue::from_static(self.reply.format.media_type()))], body)
            .into_response())
    }

    /// Gives the outputs that are left to send, and the place, name and description of each other.
    async fn store(
        &self,
        outputs: Outputs,
        request: Request<'_>,
    ) -> Result<(Outputs, Vec<(usize, Arc<str>, String)>)> {
        let (mut sent, mut writers) = (Vec::new(), Vec::<(_, _, _, Writer)>::new());
        for (position, (output, tensor)) in outputs.into_iter().enumerate() {
            let Some(name) = self.destinations.0.get(&*output) else {
                sent.push((output, tensor));
                continue;
            };
            let mut writer = match writers.first_mut() {
                Some((.., first)) => first.sibling(name, tensor.ty().clone()).await?,
                None => request.app.store.create(name, tensor.ty().clone()).await?,
            };
            writer.append(tensor.data().clone()).await?;
            writers.push((position, output, name, writer));
        }
        let mut described = Vec::new();
        for (position, output, name, writer) in writers {
            let version = writer.finish().await.map_err(|error| match described.len() {
                0 => error,
                // A 503 or a 507 would promise that nothing was stored, and invite a retry.
                done => error!(
                    Internal,
                    "{done} of the outputs were stored, and then '{name}' could not be: {error}"
                ),
            })?;
            let description = serde_json::to_string(&StoredTensor::new(name, Ok(version)));
            described.push((position, output, description.expect("plain data")));
        }
        Ok((sent, described))
    }
}
