//! `--skip-id`, `--skip-bad-rows`, and what must not be read as rows even then.

use super::{export, import, lines, rows, start, table};

const SKIPPING: &[&str] = &["--map", "Page=id", "--map", "Views=c", "--skip-bad-rows"];

#[test]
fn bad_rows_are_named_and_the_rest_is_imported() {
    let (_redis, project) = start("");
    let file =
        "Page,Views\n/a,5\n,9\n\"/b\n/c\",2\nNULL,NULL\n\n/e,n/a\n/f,lots\n/d,6\nThe top 500\n";
    let output = import(&project, file, SKIPPING);
    for line in [3, 4, 6, 8, 9, 11] {
        assert!(output.stderr.contains(&format!("skipped line {line},")), "{}", output.stderr);
    }
    output.ok();
    assert_eq!(rows(&project), ["/a,0,0,5", "/d,0,0,6"]);

    import(&project, "Page,Views\n/a,1.5\n", SKIPPING).fails_with(&["every row is bad"]);
    import(&project, "Page,Views\n/a,1\n/b,\"2\n/c,3\n", SKIPPING).fails_with(&["not closed"]);
}

#[test]
fn a_bad_json_line_is_skipped_whole() {
    let (_redis, project) = start("");
    let file = [
        r#"{"id":1,"values":{"a":1},"actors":{"a":["ann",""]}}"#,
        r#"{"id":2,"values":{"a":2}}"#,
        r#"{"id":3,"values":{"a":3}}"#,
        "{",
    ];
    import(&project, file.join("\n"), &["--skip-bad-rows", "--skip-id", "3"]).ok();
    assert_eq!(rows(&project), ["2,2,0,0"]);
    assert_eq!(lines(&export(&project, &[])).len(), 1);
}

#[test]
fn a_skipped_id_is_left_out_whatever_its_row_holds() {
    let (_redis, project) = start("");
    let flags = ["--skip-id", "NULL", "--skip-id", "-y", "--skip-id", "", "--skip-id", "typo"];
    let output = import(&project, "id,a\nx,1\nNULL,2\n -y,999,too many\n,4\n", &flags);
    assert_eq!(output.stderr.matches("matches nothing").count(), 1, "{}", output.stderr);
    assert!(output.stderr.contains("--skip-id \"typo\" matches nothing"));
    output.ok();
    assert_eq!(rows(&project), ["x,1,0,0"]);
}

#[test]
fn lists_of_what_is_skipped_are_cut_short() {
    let (_redis, project) = start("");
    let bad_rows = import(&project, table("Page,Views", 5_000, "-1") + "x,1", SKIPPING).stderr;
    assert!(bad_rows.contains("and 4980 more: in all, 5000 bad rows"), "{bad_rows}");
    let others: String = (0..500).map(|number| format!(",Other {number}")).collect();
    let columns = import(&project, format!("Page,Views{others}\n"), SKIPPING).stderr;
    assert!(columns.contains("\"Other 19\" and 480 more"), "{columns}");
    assert!(bad_rows.len() + columns.len() < 4_000);
}

#[test]
fn a_second_table_is_never_read_as_rows_of_the_first() {
    let (_redis, project) = start("");
    let starts = [
        "\ncountry,users",
        ",\nCountry,Users",
        "Country,Active Users",
        "국가,사용자",
        "country,views",
        "Page,Views",
        "\nPage,2029",
        "\nBy country",
        "\nBy country,",
        "\n# 20300101-20300131\ncountry,users",
        "\nCountry,Users,2029",
        "\nCountry,2029",
        "\nTop 10 countries,",
        "# Countries\nCountry,Users (28 days)",
    ];
    for (value, start) in (1..).zip(starts) {
        let file = format!("Page,Views\n/a,{value}\n\n/b,2\n{start}\nde,30\nfr,40\n");
        import(&project, &file, &SKIPPING[..4]).fails_with(&["--skip-bad-rows"]);
        let output = import(&project, &file, SKIPPING);
        assert!(output.stderr.contains("second table"), "{start:?}: {}", output.stderr);
        assert_eq!(rows(&project), [format!("/a,0,0,{value}"), "/b,0,0,2".into()], "{start:?}");
    }
}

#[test]
fn among_names_a_row_of_words_is_never_guessed_at() {
    let (_redis, project) = start("");
    let file = "Page,Views\nAnn,1\nBob,Unknown\nCy,2\n\nDi,\nEd,2030\n";
    import(&project, file, SKIPPING).fails_with(&["line 3", "--skip-id", "second table"]);
    import(&project, file, &[&SKIPPING[..4], &["--skip-id", "Bob"]].concat()).ok();
    assert_eq!(rows(&project), ["Cy,0,0,2", "Ed,0,0,2030", "Ann,0,0,1"]);
}
