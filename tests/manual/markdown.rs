//! Finds the manual's pages, and the code blocks, headings and links in them.

use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Block {
    pub language: String,
    /// Without the indentation of the list that the block is in.
    pub text: String,
    /// Where it begins in its page, in bytes.
    pub start: usize,
}

/// The README, the changelog and every page under `docs/`, by their paths in the checkout.
pub fn page_names() -> Vec<String> {
    let mut names = vec!["README.md".to_owned(), "CHANGELOG.md".to_owned()];
    let mut folders = vec!["docs".to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in Path::new(CHECKOUT).join(&folder).read_dir().unwrap() {
            let path = entry.unwrap().path();
            let name = format!("{folder}/{}", path.file_name().unwrap().display());
            if path.is_dir() {
                folders.push(name);
            } else if path.extension().is_some_and(|extension| extension == "md") {
                names.push(name);
            }
        }
    }
    names.sort();
    names
}

pub fn page(name: &str) -> String {
    std::fs::read_to_string(Path::new(CHECKOUT).join(name)).unwrap()
}

pub fn all_blocks(page: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut events = Parser::new(page).into_offset_iter();
    while let Some((event, span)) = events.next() {
        if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event {
            // One that is left open runs on, to the end of the page or of the next block.
            assert_eq!(page[span.clone()].matches("```").count(), 2, "a code block is not closed");
            let text = text_until(TagEnd::CodeBlock, events.by_ref().map(|(event, _)| event));
            blocks.push(Block { language: language.into_string(), text, start: span.start });
        }
    }
    blocks
}

/// The text of each block in one language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let blocks = all_blocks(page).into_iter();
    blocks.filter(|block| block.language == language).map(|block| block.text).collect()
}

pub fn headings(page: &str) -> Vec<String> {
    let mut headings = Vec::new();
    let mut events = Parser::new(page);
    while let Some(event) = events.next() {
        if let Event::Start(Tag::Heading { level, .. }) = event {
            headings.push(text_until(TagEnd::Heading(level), &mut events));
        }
    }
    headings
}

/// Where the links and images lead, but for those to other sites.
pub fn local_links(page: &str) -> Vec<String> {
    let target = |event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some(dest_url.into_string())
        }
        _ => None,
    };
    Parser::new(page).filter_map(target).filter(|link| !link.contains("://")).collect()
}

fn text_until<'a>(end: TagEnd, events: impl Iterator<Item = Event<'a>>) -> String {
    let text = |event| match event {
        Event::Text(text) | Event::Code(text) => Some(text.into_string()),
        _ => None,
    };
    events.take_while(|event| *event != Event::End(end)).filter_map(text).collect()
}
