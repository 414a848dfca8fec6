//! A row of sums is no record, in any language.

use serde_json::json;

use super::{export, import, rows, start};

const MAP: [&str; 4] = ["--map", "Page=id", "--map", "Views=c"];
const RECORDS: &str = "a,One,500,5\nb,Two,300,3\nc,Three,150,2\nd,Four,50,1\n";

fn at_either_end(row: &str) -> [String; 2] {
    [
        format!("Page,Title,Views,a\n{row}\n{RECORDS}"),
        format!("Page,Title,Views,a\n{RECORDS}\n{row}\n"),
    ]
}

#[test]
fn a_report_with_its_sum_is_refused_until_that_is_skipped_or_kept() {
    let (_redis, project) = start("");
    for (id, cells) in [
        ("합계", ",1000,11"),
        ("Итого", "--,1019,11"),
        ("all", ",981,"),
        ("all", ",1000,7"),
        ("all", ",90000,200"),
        ("all", "1 min 5s,1010,11"),
        ("all", "N/A,1010,11"),
        ("Total", "All pages,1000,11"),
    ] {
        for file in at_either_end(&format!("{id},{cells}")) {
            let offers = [&format!("--skip-id {id:?}")[..], &format!("--keep-id {id:?}")];
            import(&project, &file, &MAP).fails_with(&offers);
            import(&project, &file, &[&MAP[..], &["--skip-bad-rows"]].concat()).fails_with(&offers);
            let with =
                |flag| import(&project, &file, &[&MAP[..], &[flag, id, "--dry-run"]].concat());
            assert!(with("--skip-id").ok().contains("4 records"));
            assert!(with("--keep-id").ok().contains("5 records"));
        }
    }
}

#[test]
fn a_record_that_leads_is_no_sum() {
    let (_redis, project) = start("");
    for row in ["e,Viral,1000,11", "E,Viral,90000,200", "e,,900,9", "'Total,,1000,11"] {
        for file in at_either_end(row) {
            import(&project, file, &MAP).ok();
        }
    }
    let without_titles = |first| format!("Page,Views\n{first}\n/a,3\n/b,2\n/c,1\n");
    import(&project, without_titles("/,900"), &MAP).ok();
    import(&project, without_titles("Gesamt,900"), &MAP).fails_with(&["--skip-id"]);
    import(&project, "Page,Views\na,3\nb,2\nc,1\n", &MAP).ok();
    import(&project, "Page,Views\nA,0\nB,0\nC,0\nD,0\n", &MAP).ok();
}

#[test]
fn a_sum_that_was_typed_under_an_export_is_refused_too() {
    let (_redis, project) = start("");
    let with =
        |last: &str| import(&project, format!("id,a,b\n1,5,-1\n2,6,0\n3,7,-2\n{last}\n"), &[]);
    for last in [
        "Total,18,-3",
        "合計,18,",
        "Subtotal,18,-3\nGrand Total,18,-3",
        "Итого за 2029,18,-4",
        "Sum,18,-3\nMean,6,-1",
    ] {
        with(last).fails_with(&["looks like a sum, with 18 where the other rows have 18"]);
    }
    with("4,18,-3").ok();
    with("Total,19,-4").ok();

    let with_null = "id,a\n1,5\n2,6\n3,7\nNULL,9\nTotal,27\n";
    for flags in [&["--skip-bad-rows"][..], &["--skip-id", "NULL"]] {
        import(&project, with_null, flags).fails_with(&["--skip-id \"Total\""]);
    }
}

#[test]
fn a_sum_is_told_among_few_rows_by_its_empty_title_and_without_ids_by_its_numbers() {
    let (_redis, project) = start("");
    import(&project, "Page,Title,Views\nTotal,,30\na,One,10\nb,Two,20\n", &MAP)
        .fails_with(&["--skip-id"]);

    let file = "Week,Views\n1,10\n2,20\n3,5\nAll,35\n";
    let flags = ["--id", "site", "--map", "Views=c", "--mode", "add"];
    import(&project, file, &flags).fails_with(&["line 5", "--skip-id with its first cell"]);
    import(&project, file, &[&flags[..], &["--skip-id", "All"]].concat()).ok();
    assert_eq!(rows(&project), ["site,0,0,35"]);
}

#[test]
fn a_record_that_equals_the_sum_of_the_others_comes_back_from_an_export() {
    let ((_from, original), (_to, copy)) = (start(""), start(""));
    let records = [("Al", 1), ("Bo", 1), ("Cy", 1), ("Di", 3)];
    let file = records.map(|(id, value)| json!({ "id": id, "values": { "a": value } }).to_string());
    import(&original, file.join("\n"), &[]).ok();
    assert_eq!(rows(&original), ["Al,1,0,0", "Bo,1,0,0", "Cy,1,0,0", "'Di,3,0,0"]);
    import(&copy, export(&original, &["--format", "csv"]), &[]).ok();
    assert_eq!(export(&copy, &[]), export(&original, &[]));
}
