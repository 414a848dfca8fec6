//! CSV on its way to and from spreadsheets.

use serde_json::json;

use super::{DAILY, export, import, lines, project, rows, start};
use crate::support::{Redis, day};

#[test]
fn a_file_imports_alike_however_it_was_saved() {
    let (_redis, project) = start("");
    let forms = [
        "id,a,c\nx,#,7\n",
        "\u{feff}ID;A;C\r\n\r\nx;#;7\r\n;;\r\n",
        "c\t id \ta\n7\tx\t#",
        "id,a,c\rx,#,7\r",
        "\"id\",\"a\",\"c\"\n\"x\",\" # \",\"7\"\n",
        "Posts, by id\n\"Saved on\nMonday\",2030\n,,\nid,a,c\nx,#,7\n",
        "sep=;\nid;a;c\nx;#,00;7,0\n",
        ",id,a,c,,\n,x,#,7,,\n",
        "id,a,c\nx,#,\nx,,7\nx,#,7\n",
        "\"A title with an open quote\nid,a,c\n\u{a0}x ,#,7\n",
        "i\u{ad}d,\u{200e}a\u{200b},\"c\r\n\"\r\r\nx,#,7\r\r\n",
    ];
    for (number, form) in forms.iter().enumerate() {
        import(&project, form.replace('#', &number.to_string()), &[]).ok();
        assert_eq!(rows(&project), [format!("x,{number},0,7")], "{form:?}");
    }
}

#[test]
fn an_id_that_a_spreadsheet_would_run_or_import_would_doubt_is_guarded_and_comes_back() {
    let cells = [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@a", "'@a"),
        ("'a", "''a"),
        ("a;=b", "\"a;=b\""),
        ("你,\"", "\"你,\"\"\""),
        (" a ", "' a "),
        ("\u{feff}a", "'\u{feff}a"),
        ("1.2E+17", "'1.2E+17"),
        ("Total", "Total"),
        ("NULL", "'NULL"),
        ("\\N", "'\\N"),
        ("\u{fffd}", "'\u{fffd}"),
        ("#NAME?", "'#NAME?"),
        ("#¡VALOR!", "'#¡VALOR!"),
        ("###", "'###"),
        ("Err:502", "'Err:502"),
        ("#rust", "#rust"),
        ("007", "007"),
        ("{a}:*%", "{a}:*%"),
    ];
    let ((_from, original), (_to, copy)) = (start(""), start(""));
    let file = cells.map(|(id, _)| json!({"id": id, "values": {"a": 1}}).to_string());
    import(&original, file.join("\n"), &[]).ok();
    let rows = rows(&original);
    for (_, cell) in cells {
        assert!(rows.contains(&format!("{cell},1,0,0")), "{cell} is not in {rows:?}");
    }
    import(&copy, export(&original, &["--format", "csv"]), &[]).ok();
    assert_eq!(export(&copy, &[]), export(&original, &[]));
}

#[test]
fn fields_called_id_and_day_have_columns_of_their_own() {
    let redis = Redis::start();
    let project = project(&redis.url(), DAILY, &["id u8 sat", "day u8 sat"]);
    let file = format!("id,day,field.id,field.day\nx,{},1,2\n", day(0));
    import(&project, &file, &[]).ok();
    assert_eq!(export(&project, &["--format", "csv", "--days"]), file);
    assert_eq!(lines(&export(&project, &[]))[0]["days"], json!({day(0): {"id": 1, "day": 2}}));
}
