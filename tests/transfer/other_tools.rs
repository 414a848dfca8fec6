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
    import(&project, "id,a,b,c\nx,1,1,1\n", &["--map", "a=-", "--map", "c=-"]).ok();
    assert_eq!(rows(&project)[0], "x,5,1,7");
}

#[test]
fn a_skipped_cell_may_take_several_lines_but_swallows_no_row() {
    let (_redis, project) = start("");
    let with_rows = |rows| import(&project, format!("n,Text,a,Note\n{rows}"), &["--map", "n=id"]);
    with_rows("x,\"One,\r\n\n\"\"two\"\", 2,\nthree\",5,\"a\nb\"\ny,,6,\n").ok();
    assert_eq!(rows(&project), ["x,5,0,0", "y,6,0,0"]);

    with_rows("x,\"Hello, world\nsee you, all\",7,\n").ok();

    for rows in ["x,\"Cats,1,\ny,Dogs\",2,\n", "x,\"Cats,1,\n", "x,\"Cats,1,\ny,,2,\nz,,3,\"a\"\n"]
    {
        with_rows(rows).fails_with(&["line 2, column 2", "its quote is not closed"]);
    }
    for file in ["n,a,Text\n1,1,\"A, b\n2,2,\"C\"\n", "n,Text,a\n1,\"A,1\n2,\"B, c\",2\n"] {
        import(&project, file, &["--map", "n=id", "--skip-bad-rows"])
            .fails_with(&["line 2", "not closed"]);
    }
    with_rows("x,Cats,\"1\n2\",\n").fails_with(&["line 2, column 3", "not an integer"]);
    for file in ["n,a,\"Note\nx,1,\n", "n,a,\"Note\nx,1,\"a\"\ny,2,\n"] {
        import(&project, file, &["--map", "n=id"]).fails_with(&["line 1, column 3", "not closed"]);
    }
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

#[test]
fn a_mark_decides_the_encoding_and_a_label_names_any_other() {
    let (_redis, project) = start("");
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    let latin: &[&str] = &["--encoding", "Latin1"];
    let files = [
        (utf16("\u{feff}id\ta\r\nthé\t1\r\n", u16::to_le_bytes), &[][..]),
        (utf16("\u{feff}{\"id\":\"thé\",\"values\":{\"a\":2}}", u16::to_be_bytes), latin),
        (utf16("id,a\nthé,3", u16::to_le_bytes), &["--encoding", "utf-16le"]),
        (b"id,a\nth\xe9,4".to_vec(), latin),
        ("\u{feff}id,a\nthé,5".into(), latin),
    ];
    for (value, (file, flags)) in (1..).zip(files) {
        import(&project, file, flags).ok();
        assert_eq!(rows(&project), [format!("thé,{value},0,0")]);
    }
    import(&project, b"\xef\xbb\xbfid,a\nth\xe9,4", &[]).fails_with(&["line 2 is not UTF-8"]);
    import(&project, b"id,a\nth\xe9,4", &["--encoding", "utf-8"]).fails_with(&["wrong encoding"]);
}

#[test]
fn a_file_without_ids_is_one_record() {
    let (_redis, project) = start(DAILY);
    let file = format!("a\nDate;a\n{};4\n{};5\n", day(-1), day(0));
    import(&project, &file, &["--map", "Date=day"]).fails_with(&["--id"]);
    import(&project, &file, &["--map", "Date=day", "--id", "site"]).ok();
    let days = format!("id,day,a,b,c\nsite,{},4,0,0\nsite,{},5,0,0\n", day(-1), day(0));
    assert_eq!(export(&project, &["--format", "csv", "--days"]), days);
    import(&project, "c\n7\n", &["--id", "-x"]).ok();
    assert_eq!(rows(&project), ["'-x,0,0,7"]);

    import(&project, "id,a\nx,1\n", &["--id", "site"]).fails_with(&["leave out --id"]);
    import(&project, "a\n1\n", &["--id", ""]).fails_with(&["--id", "cannot be empty"]);
    import(&project, "Date,a\n1,1\n", &["--id", "site"]).fails_with(&["column 1", "--map"]);
}
