//! The runbooks, and the pages of the manual that they lead to.

use serde_json::json;

use super::Site;

#[test]
fn every_link_of_an_alert_opens_a_view() {
    let site = Site::start();
    let rules = include_str!("../../deploy/prometheus/alerts.yml")
        .replace("{{ $labels.layout }}", "posts/stats");
    let links = rules.lines().filter_map(|line| line.split_once("/_/console/"));
    let views: Vec<_> = links.map(|(_, view)| view.trim_end_matches('\'')).collect();
    assert_eq!(views.len(), 2 * rules.matches("- alert:").count());
    for view in views {
        site.browser.visit("about:blank");
        let title = site.open(view).shows("h1", "");
        assert!(!["", "Not available"].contains(&title.as_str()), "{view}");
    }
}

#[test]
fn a_runbook_has_its_tables_and_its_links_lead_on() {
    let site = Site::start();
    let browser = site.open("#/runbooks/tallybiterrors");
    browser.shows("article td", "unreachable, disconnected");
    browser.click("TallybitOverloaded");
    browser.shows("h1", "TallybitOverloaded");
    browser.click("workload");
    browser.shows("h1", "Guarantees");
    let first_in_sight = "[...document.querySelectorAll('article h2')]
                              .find(heading => heading.getBoundingClientRect().top > -1).textContent";
    assert_eq!(browser.value(first_in_sight), json!("Under load"));
}
