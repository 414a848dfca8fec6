//! Files with another tool's headings and dates.

use super::{DAILY, export, import, rows, start};
use crate::support::day;

#[test]
fn mapped_columns_are_renamed_and_the_rest_are_skipped_and_named_once() {
    let (_redis, project) = start("");
    let file = "Video report\nVideo ID;Title;Views (a=b);a;C\nx;Cats;5;99;7\ny;\"1,5\";6;99;8\n";
    let output = import(&project, file, &["--map", "video id=id", "--map", "Views (a=b)=a"]);
    assert_eq!(output.stderr.matches("skipped: \"Title\", \"a\"").count(), 1, "{}", output.stderr);
    output.ok();
    assert_eq!(rows(&project), ["x,5,0,7", "y,6,0,8"]);
}

#[test]
fn a_skipped_cell_may_take_several_lines_but_swallows_no_row() {
    let (_redis, project) = start("");
    let with_rows = |rows| import(&project, format!("n,Text,a,Note\n{rows}"), &["--map", "n=id"]);
    with_rows("x,\"One,\r\n\n\"\"two\"\", 2,\nthree\",5,\"a\nb\"\ny,,6,\n").ok();
    assert_eq!(rows(&project), ["x,5,0,0", "y,6,0,0"]);

    with_rows("x,\"Cats,1,\ny,Dogs\",2,\n")
        .fails_with(&["line 2, column 2", "line 3 looks like a row"]);
    with_rows("x,\"Cats,1,\n").fails_with(&["line 2, column 2", "the file ends first"]);
    with_rows("x,Cats,\"1\n2\",\n").fails_with(&["line 2, column 3", "not closed"]);
}

#[test]
fn a_missing_id_column_or_a_wrong_mapping_is_refused_by_cause() {
    let (redis, project) = start("");
    let file = "Video,a\nx,5\n";
    for (flags, cause) in [
        (&[][..], "no `id` column: name the one that holds the ids with --map"),
        (&["--map", "Clip=id"], "there is no column \"Clip\""),
        (&["--map", "Video=id", "--map", "Views=c"], "the header has no \"Views\""),
        (&["--map", "Video=id", "--map", "a=z"], "--map \"a=z\""),
        (&["--map", "Video=id", "--map", "a=id"], "another --map"),
        (&["--map", "Video=id", "--date-format", "%F"], "no row has a day"),
        (&["--map", "Video"], "write a column's heading, `=`"),
    ] {
        import(&project, file, flags).fails_with(&[cause]);
    }
    import(&project, r#"{"id":"x","values":{"a":1}}"#, &["--map", "b=a"]).fails_with(&["--map"]);
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn a_day_imports_alike_however_it_is_spelled() {
    let (_redis, project) = start(DAILY);
    let yesterday: jiff::civil::Date = day(-1).parse().unwrap();
    let file = |format, value| format!("id;Date;a\nx;{};{value}\n", yesterday.strftime(format));
    let holds = |value: usize| {
        let days = export(&project, &["--format", "csv", "--days"]);
        assert_eq!(days, format!("id,day,a,b,c\nx,{yesterday},{value},0,0\n"));
    };
    let spellings = ["%F", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%-d %b %Y", "%b %-d, %Y"];
    for (position, format) in spellings.into_iter().enumerate() {
        import(&project, file(format, position + 1), &["--map", "Date=day"]).ok();
        holds(position + 1);
    }

    let american = file("%m/%d/%Y", 9);
    import(&project, &american, &["--map", "Date=day"]).fails_with(&["line 2", "--date-format"]);
    import(&project, &american, &["--map", "Date=day", "--date-format", "%m/%d/%Y"]).ok();
    holds(9);
}
