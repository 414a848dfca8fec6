//! Translates between the paths that callers use for a layout, and the internal paths of its routes.
//!
//! axum cannot match `{field}:incr`, and records and masks have the same paths. So the layout is
//! found before a request is routed, and the verb becomes a segment of its own:
//!
//! | A caller's path | The internal path |
//! |---|---|
//! | `/posts/stats:top` | `/_record/top` |
//! | `/posts/7/stats` | `/_record/7/` |
//! | `/posts/7/stats/likes:incr` | `/_record/7/likes/incr` |
//! | `/users/7/permissions:check` | `/_mask/7/check` |
//!
//! A caller cannot use an internal path. It would be taken for the path of a layout, and no layout's
//! name begins with `_`.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::Uri;
use percent_encoding::percent_decode_str;

use crate::http::{Code, Problem, Result, no_route};
use crate::layouts::definition::RESERVED;
use crate::layouts::permitted::RequestedLayout;
use crate::layouts::registry::Registry;

/// No route has it, so the router's fallback answers.
const UNROUTED: &str = "/_record";

/// If the request's path is one of a layout, this adds that layout as an extension and makes the path
/// internal. If there is no such layout, it adds the [`Problem`] for the router's fallback instead.
pub fn resolve_layout(registry: &Registry, request: &mut Request) {
    let uri = request.uri();
    let Some((collection, rest)) = uri.path().get(1..).and_then(first_segment) else { return };
    if collection == "_" || RESERVED.contains(&collection) {
        return;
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
}

/// `rest` is the path after the collection and its slash.
fn internal_uri(
    registry: &Registry,
    collection: &str,
    rest: &str,
    query: Option<&str>,
) -> Result<(Uri, RequestedLayout)> {
    let path = LayoutPath::parse(rest).ok_or_else(no_route)?;
    let catalog = registry.catalog()?;
    let Some(lineage) = catalog.get(&[collection, "/", &path.name].concat()) else {
        return Err(
            Code::NotFound.because("no route has this path, and no layout; /layouts lists them")
        );
    };

    let kind = if lineage.latest().definition.mask { "/_mask/" } else { "/_record/" };
    let (id, slash) = path.id.map_or(("", ""), |id| (id, "/"));
    let (mark, query) = query.map_or(("", ""), |query| ("?", query));
    let text = [kind, id, path.below, slash, &path.verb, mark, query].concat();
    Ok((Uri::try_from(text).map_err(Problem::invalid)?, RequestedLayout(Arc::clone(lineage))))
}

/// What follows a collection: `7/stats/likes:incr` has all four parts.
struct LayoutPath<'a> {
    id: Option<&'a str>,
    name: Cow<'a, str>,
    /// The segments after the name, each with the slash before it.
    below: &'a str,
    /// Empty if there is none.
    verb: Cow<'a, str>,
}

impl<'a> LayoutPath<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let (id, rest) = first_segment(path).map_or((None, path), |(id, rest)| (Some(id), rest));
        // An id or an actor can hold a colon. A verb follows only the name, or a field after the name.
        let colon = match rest.bytes().filter(|&byte| byte == b'/').count() {
            0 | 1 => split_at_colon(rest),
            _ => None,
        };
        let (rest, verb) = match colon {
            Some((rest, verb)) => (rest, decode_verb(verb)?),
            None if id.is_none() => return None,
            None => (rest, Cow::default()),
        };
        let (name, below) =
            rest.split_at(first_segment(rest).map_or(rest.len(), |(name, _)| name.len()));
        Some(Self { id, name: decode(name), below, verb })
    }
}

/// The text before the first slash, and the text after it.
fn first_segment(path: &str) -> Option<(&str, &str)> {
    let slash = path.bytes().position(|byte| byte == b'/')?;
    Some((&path[..slash], &path[slash + 1..]))
}

/// Some clients encode the colon.
fn split_at_colon(path: &str) -> Option<(&str, &str)> {
    match path.bytes().position(|byte| byte == b':') {
        Some(colon) => Some((&path[..colon], &path[colon + 1..])),
        None if path.contains('%') => path.split_once("%3A").or_else(|| path.split_once("%3a")),
        None => None,
    }
}

/// `None` unless the text stands for letters only. Anything else could lead to another internal path.
fn decode_verb(text: &str) -> Option<Cow<'_, str>> {
    let verb = decode(text);
    (!verb.is_empty() && verb.bytes().all(|byte| byte.is_ascii_alphabetic())).then_some(verb)
}

fn decode(text: &str) -> Cow<'_, str> {
    if text.contains('%') { percent_decode_str(text).decode_utf8_lossy() } else { text.into() }
}

/// The path that callers use for one of a layout's routes.
pub fn public_path(layout: &str, internal: &str) -> String {
    let (path, verb) = internal.rsplit_once('/').expect("a path has a slash");
    let colon = if verb.is_empty() { "" } else { ":" };
    match path.split_once("/{id}") {
        Some((_, below)) => format!("/{}{below}{colon}{verb}", layout.replace('/', "/{id}/")),
        None => format!("/{layout}{colon}{verb}"),
    }
}
