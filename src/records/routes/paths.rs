//! Translates between the paths that callers use for a layout, and the internal paths of its routes.
//!
//! axum cannot match `{field}:incr`, and records and masks have the same paths. So the layout is
//! found before a request is routed, and the verb becomes a segment of its own:
//!
//! | A caller's path | The internal path |
//! |---|---|
//! | `/posts/stats:top` | `/layout/records/top` |
//! | `/posts/7/stats` | `/layout/records/7/` |
//! | `/posts/7/stats/likes:incr` | `/layout/records/7/likes/incr` |
//! | `/users/7/permissions:check` | `/layout/masks/7/check` |
//!
//! A caller cannot use an internal path. It would be taken for a path of a layout `layout/...`.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::Uri;
use percent_encoding::percent_decode_str;

use crate::http::{Code, Problem, Result, no_route};
use crate::layouts::definition::RESERVED;
use crate::layouts::permitted::RequestedLayout;
use crate::layouts::registry::Registry;

pub const RECORDS_PREFIX: &str = "/layout/records";
pub const MASKS_PREFIX: &str = "/layout/masks";
/// No route has it, so the router's fallback answers.
const UNROUTED: &str = "/layout";

/// If the request's path is one of a layout, this adds that layout as an extension and makes the path
/// internal. If there is no such layout, it adds the [`Problem`] for the router's fallback instead.
pub fn resolve_layout(registry: &Registry, mut request: Request) -> Request {
    let uri = request.uri();
    let Some((collection, rest)) = uri.path().get(1..).and_then(|path| path.split_once('/')) else {
        return request;
    };
    // No layout can be under `/_/`, because a name begins with a letter.
    if collection == "_" || RESERVED.contains(&collection) {
        return request;
    }

    match internal_uri(registry, collection, rest, uri.query()) {
        Ok((uri, layout)) => {
            *request.uri_mut() = uri;
            request.extensions_mut().insert(layout);
        }
        Err(problem) => {
            *request.uri_mut() = Uri::from_static(UNROUTED);
            request.extensions_mut().insert(problem);
        }
    }
    request
}

/// `rest` is the path after the collection and its slash.
fn internal_uri(
    registry: &Registry,
    collection: &str,
    rest: &str,
    query: Option<&str>,
) -> Result<(Uri, RequestedLayout)> {
    let (rest, verb) = split_verb(rest);
    let verb =
        verb.map(|verb| decode_word(verb).ok_or_else(no_route)).transpose()?.unwrap_or_default();
    let (id, rest) = match rest.split_once('/') {
        Some((id, rest)) => (Some(id), rest),
        None if verb.is_empty() => return Err(no_route()),
        None => (None, rest),
    };
    let (name, below) = rest.split_at(rest.find('/').unwrap_or(rest.len()));

    let name = percent_decode_str(name).decode_utf8_lossy();
    let catalog = registry.catalog()?;
    let Some(lineage) = catalog.get(&[collection, "/", &name].concat()) else {
        return Err(
            Code::NotFound.because("no route has this path, and no layout; /layouts lists them")
        );
    };

    let prefix = if lineage.latest().definition.mask { MASKS_PREFIX } else { RECORDS_PREFIX };
    let (slash, id) = id.map_or(("", ""), |id| ("/", id));
    let (mark, query) = query.map_or(("", ""), |query| ("?", query));
    let text = [prefix, slash, id, below, "/", &verb, mark, query].concat();
    Ok((Uri::try_from(text).map_err(Problem::invalid)?, RequestedLayout(Arc::clone(lineage))))
}

/// Takes any verb off the end of what follows a collection.
fn split_verb(path: &str) -> (&str, Option<&str>) {
    let last = path.rsplit('/').next().unwrap_or_default();
    // An actor's id can hold a colon, and no verb follows an actor.
    let may_end_in_actor = path.matches('/').count() > 2;
    let Some((position, length)) = find_colon(last).filter(|_| !may_end_in_actor) else {
        return (path, None);
    };
    let (before, after) = path.split_at(path.len() - last.len() + position);
    (before, Some(&after[length..]))
}

/// `None` unless the text stands for letters only. Anything else could lead to another internal path.
fn decode_word(text: &str) -> Option<Cow<'_, str>> {
    let word = percent_decode_str(text).decode_utf8().ok()?;
    (!word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphabetic())).then_some(word)
}

/// The path that callers use for one of a layout's routes. `internal` is without its prefix.
pub fn public_path(layout: &str, internal: &str) -> String {
    let (path, verb) = internal.rsplit_once('/').expect("a path has a slash");
    let colon = if verb.is_empty() { "" } else { ":" };
    match path.strip_prefix("/{id}") {
        Some(below) => format!("/{}{below}{colon}{verb}", layout.replace('/', "/{id}/")),
        None => format!("/{layout}{colon}{verb}"),
    }
}

/// The position and the length of the first colon. Some clients encode it.
fn find_colon(segment: &str) -> Option<(usize, usize)> {
    let plain = segment.find(':').map(|position| (position, 1));
    plain.or_else(|| Some((segment.find("%3A").or_else(|| segment.find("%3a"))?, 3)))
}
