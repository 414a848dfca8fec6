//! Links within the project, and the headings that they name.

use std::path::Path;

use super::markdown::{CHECKOUT, headings, local_links, page, page_names};

fn anchor(heading: &str) -> String {
    heading.replace(',', "").to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    let mut broken = Vec::new();
    for name in page_names() {
        let path = Path::new(CHECKOUT).join(&name);
        for link in local_links(&page(&name)) {
            let (file, wanted) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading =
                |text: String| headings(&text).iter().any(|heading| anchor(heading) == wanted);
            let is_found = if wanted.is_empty() {
                target.exists()
            } else {
                std::fs::read_to_string(target).is_ok_and(has_heading)
            };
            if !is_found {
                broken.push(format!("{name} links to {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let links = local_links(&page("README.md"));
    for name in page_names().iter().filter(|name| name.starts_with("docs/")) {
        assert!(links.contains(name), "the README has no link to {name}");
    }
}

/// Renderers disagree on the anchors of headings with other characters.
#[test]
fn headings_have_only_plain_characters() {
    for name in page_names() {
        for heading in headings(&page(&name)) {
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || " -,".contains(letter);
            assert!(heading.chars().all(is_plain), "{name} has the heading {heading:?}");
        }
    }
}
