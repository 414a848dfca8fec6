//! Finds the manual's pages, and the code blocks in them.

use std::path::Path;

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
    let fences: Vec<_> = page.match_indices("```").map(|(position, _)| position).collect();
    assert!(fences.len().is_multiple_of(2), "a code block is not closed");
    let block = |fences: &[usize]| {
        let (start, end) = (fences[0], fences[1]);
        let indentation = page[..start].rsplit('\n').next().unwrap();
        let inside = page[start + "```".len()..end].replace(&format!("\n{indentation}"), "\n");
        let (language, text) = inside.split_once('\n').unwrap();
        Block { language: language.to_owned(), text: text.to_owned(), start }
    };
    fences.chunks(2).map(block).collect()
}

/// The text of each block in one language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let blocks = all_blocks(page).into_iter();
    blocks.filter(|block| block.language == language).map(|block| block.text).collect()
}
