//! `/docs`: Swagger UI, served from the binary so that it works offline.

use std::io::{Cursor, Read};

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::Uri;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Redirect, Response};
use utoipa_swagger_ui_vendored::SWAGGER_UI_VENDORED;

use crate::error::{Result, error};
use crate::offload::offload;

const ASSETS: [(&str, &str); 3] = [
    ("swagger-ui.css", "text/css"),
    ("swagger-ui-bundle.js", "text/javascript"),
    ("favicon-32x32.png", "image/png"),
];

pub async fn page() -> Html<&'static str> {
    Html(include_str!("docs.html"))
}

pub async fn initializer() -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/javascript")], include_str!("docs-initializer.js"))
}

/// From `/docs/`. Relative, so that it works behind a path prefix.
pub async fn redirect() -> Redirect {
    Redirect::temporary("../docs")
}

pub async fn asset(uri: Uri, name: Result<Path<String>, PathRejection>) -> Result<Response> {
    let found =
        name.ok().and_then(|Path(name)| ASSETS.into_iter().find(|(known, _)| *known == name));
    let Some((name, media_type)) = found else {
        return Ok(super::routes::not_found(uri).await.into_response());
    };
    let missing = move || error!(Internal, "{name} is missing from the binary");
    let bytes = offload(usize::MAX, move || unpack(name).ok_or_else(missing)).await?;
    Ok(([(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=86400")], bytes).into_response())
}

fn unpack(name: &str) -> Option<Vec<u8>> {
    let mut archive = zip::ZipArchive::new(Cursor::new(SWAGGER_UI_VENDORED)).ok()?;
    let wanted = format!("/dist/{name}");
    let index = (0..archive.len()).find(|&index| {
        archive.by_index_raw(index).is_ok_and(|file| file.name_raw().ends_with(wanted.as_bytes()))
    })?;
    let mut bytes = Vec::new();
    archive.by_index(index).ok()?.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
