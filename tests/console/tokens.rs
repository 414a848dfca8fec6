//! The console under tokens.

use super::browser::Browser;
use super::{Site, card};
use crate::support::token;

fn sign_in(browser: &Browser, secret: &str) {
    browser.fill("secret", secret);
    browser.click("Use token");
}

#[test]
fn it_asks_for_a_token_names_it_and_forgets_it() {
    let config =
        token("viewer", "open-sesame", &["read"], "") + &token("page", "public", &["counts"], "");
    let site = Site::with(|project| project.config(&config));
    site.open("#/runbooks/tallybitslow").shows("h1", "TallybitSlow");
    let browser = site.open("#/layouts/posts/stats/record?id=7");
    browser.shows("h1", "A token is needed");
    sign_in(browser, "wrong");
    browser.shows("main", "Refused");
    sign_in(browser, "public");
    browser.shows("h1", "Another token is needed");
    sign_in(browser, "open-sesame");
    browser.shows(&card("Values"), "Nothing stored");
    browser.shows("#caller", "viewer read");
    let page = browser.value("location.href + document.body.outerHTML");
    assert!(!page.to_string().contains("open-sesame"));

    browser.click("Change token");
    browser.fill("secret", "wrong");
    browser.click("Cancel");
    browser.click("Refresh");
    browser.shows("#caller", "viewer");
    browser.click("Sign out");
    browser.shows("h1", "A token is needed");
    assert!(!browser.value("JSON.stringify(sessionStorage)").to_string().contains("open-sesame"));
}

#[test]
fn it_offers_only_what_the_token_may_do() {
    let config = token("viewer", "v", &["read"], "")
        + &token("editor", "e", &["read", "write"], "layouts = [\"posts/stats\"]");
    let site = Site::with(|project| project.config(&config));
    let browser = site.open("#/");
    sign_in(browser, "v");
    browser.shows("nav", "Overview Limits Audiences API");
    for (view, words) in [
        ("#/layouts/posts/stats/record?id=7", "A correction needs a token with the scope write"),
        ("#/layouts/users/permissions/record?id=7", "revoking needs a token with the scope admin"),
        ("#/limits/default?id=7", "A reset needs a token with the scope limit"),
    ] {
        site.open(view).shows("main", words);
        assert_eq!(browser.value("document.querySelectorAll('main button:enabled').length"), 0);
    }

    site.open("#/").click("Change token");
    sign_in(browser, "e");
    browser.shows("#caller", "editor");
    assert_eq!(browser.shows("nav", "Overview"), "Overview API");
    site.open("#/layouts/posts/stats/record?id=7").shows(&card("Correct views"), "Amount");
}

#[test]
fn only_an_admin_is_offered_a_reset_that_takes_billed_usage() {
    let config = token("gateway", "g", &["read", "limit"], "")
        + "[policies.billed]\nwindows = [{ limit = 9, period = \"month\" }]\n";
    let site = Site::with(|project| project.config(&config));
    let browser = site.open("#/limits/billed?id=7");
    sign_in(browser, "g");
    browser.shows(&card("Reset"), "A reset needs a token with the scope admin");
}
