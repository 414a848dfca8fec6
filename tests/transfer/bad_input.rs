//! A bad row imports nothing, and the message says where it is.

use super::{DAILY, NAME, import, project, start, table};
use crate::support::{Redis, day};

#[test]
fn a_bad_csv_row_is_placed_and_imports_nothing() {
    let (redis, project) = start(DAILY);
    let future = format!("id,day,a\n1,{},5\n", day(2));
    let cases = [
        ("id,a\n1,5\n2,256\n", "line 3, column 2 (\"a\"): 256 is out of range, 0 to 255"),
        ("Title\r\n\r\nid,a\r\n\r\n1,5\r\n,\r\n2,-1\r\n", "line 7, column 2"),
        ("id,c\n1,5\n2,\"1,234\"\n", "line 3, column 2 (\"c\"): \"1,234\" is ambiguous"),
        ("id;c\n1;1\u{a0}234\n", "--thousands"),
        ("id;c\n1;1.000\n", "\"1.000\" is ambiguous"),
        ("id,a,c\n1,1,234,\n", "line 2, column 4: the header has 3 cells, and this row 4"),
        ("id,a,c\n1,5,5\n2,5", "line 3, column 3"),
        ("a,id\n5,1\n5,1.2E+17\n", "line 3, column 2 (\"id\"): the id \"1.2E+17\" looks like"),
        ("id,a\n1,5\nNULL,5\n", "line 3, column 1 (\"id\"): the id \"NULL\" is what a database"),
        ("id,a\n\\N,5\n", "--keep-id"),
        ("a,id\n5, \"x\"\n", "space before its quotes"),
        ("id,a\ncaf\u{fffd},5\n", "wrong encoding"),
        (
            "id,a\r\"x\ry\",5\r",
            "line 2, column 1 (\"id\"): \"x\\ny\": an id cannot hold a line break",
        ),
        ("id,a\r1,5\r\r\r2,x\r", "line 5, column 2"),
        ("id,a\n1,5\n\n2,\"6", "line 4, column 2 (\"a\"): its quote is not closed"),
        ("id,a\n1,5,x\n", "the header has 2 cells, and this row 3. --skip-bad-rows"),
        ("", "the file is empty"),
        ("\u{feff}\r\n", "the file is empty"),
        ("id,a\n,5\n", "line 2, column 1 (\"id\"): \"\": an id cannot be empty"),
        ("id,a\n1,\"5\n2,6\n", "line 2, column 2 (\"a\"): its quote is not closed"),
        ("id,a,\n1,5,6\n", "line 2, column 3: \"6\" is under no heading"),
        ("id,a,likes\n1,5,6\n", "line 1, column 3 (\"likes\"): t/r has no field"),
        ("id,likes\n1,5\n", "line 1, column 2 (\"likes\"): t/r has no field"),
        ("id,a, A\n1,5,6\n", "line 1, column 3 (\"A\"): it repeats column 2"),
        ("1,5\n2,6\n", "line 1, column 1: expected"),
        ("1,5\nid,a\n2,6\n", "line 1 is a row, but the header is below"),
        ("id,a\n1,5\n2,5\n1,6\n", "line 4, column `a`: id \"1\" has 6 here and 5 on line 2"),
        ("id,day,a\n1,01/02/2030,5\n", "line 2, column 2 (\"day\"): \"01/02/2030\" is not a day"),
        (&future, "has not begun"),
    ];
    for (file, message) in cases {
        import(&project, file, &[]).fails_with(&["nothing was imported", message]);
    }
    import(&project, b"id,a\n1,5\ncaf\xe9,6\n", &[])
        .fails_with(&["line 3 is not UTF-8; --encoding"]);
    import(&project, table("id,a", 2_000, "1") + "x,y", &[]).fails_with(&["line 2002, column 2"]);
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn a_spreadsheets_error_value_is_no_id_in_any_mode() {
    let (redis, project) = start("");
    let values = "#NAME? #name? #n/a #DIV/0! #CALC! #¿NOMBRE? #WERT! #NV #ИМЯ? #Н/Д #溢出! # #### \
                  Err:502 Fehler:508";
    for value in values.split(' ') {
        for mode in ["set", "add"] {
            let file = format!("id,a\nabc,1\n{value},2\n{value},3\n");
            let place = format!("line 3, column 1 (\"id\"): the id {value:?}");
            import(&project, file, &["--mode", mode]).fails_with(&[&place, "the real id is lost"]);
        }
    }
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn only_ids_that_look_altered_are_refused() {
    let (_redis, project) = start("");
    for id in ["1.2E+17", "1,2E+17", "1E+17", "1.2e17", "1234.0", "1,234,567", "1\u{a0}234"] {
        import(&project, format!("id;a\n{id};1\n"), &[]).fails_with(&["looks like a number"]);
    }
    let ids = "12e45 10.100.200.100 1.5 007 E+17 1,2 #rust #NBA #1 #1! #winning! #FF0000 ##a N/A \
               NAME? Err Err:5 post:502 null Total";
    let file: String = ids.split(' ').map(|id| format!("{id};1\n")).collect();
    assert!(import(&project, format!("id;a\n{file}"), &[]).ok().contains("imported 20 records"));
    import(&project, "id,a\nNULL,1\n1234.0,1\n", &["--keep-id", "NULL", "--keep-id", "1234.0"])
        .ok();
}

#[test]
fn no_advice_would_merge_different_records() {
    let (_redis, project) = start("");
    for id in ["#NAME?", " #N/A ", "1.2E+17", "120000000000000000"] {
        let file = format!("id,a\n{id},1\n{id},2\n");
        let message = import(&project, file, &[]).fails_with(&["different"]);
        assert!(!message.contains("--mode add") && !message.contains("--keep-id"), "{message}");
    }
}

#[test]
fn a_bad_json_line_is_placed_and_imports_nothing() {
    let redis = Redis::start();
    let project = project(&redis.url(), "", &["a u8 sat", "h u8 sat len = 2"]);
    let cases = [
        (r#"{"id":"é","values":{"a":256}}"#, "column 25: `a`: 256 is out of range"),
        (r#"{"id":2,"values":{"a":1.5}}"#, "column 23: `a`: \"1.5\""),
        (r#"{"id":2,"values":{"a":null}}"#, "column 23: `a`: \"null\" is not an integer"),
        (r#"{"id":2,"values":{"a":1,"a":2}}"#, "column 29: \"a\" is given twice"),
        (r#"{"id":2,"values":{"h":[1],"h.0":2}}"#, "column 33: `h.0`: it is given twice"),
        (r#"{"id":2,"values":{"h":[1,2,3]}}"#, "column 28: `h` holds 2 values"),
        (r#"{"id":2,"values":{"z":1}}"#, "column 23: t/r has no field \"z\""),
        (r#"{"id":2,"value":{"a":1}}"#, "column 17: \"value\" is unknown"),
        (r#"{"id":2,"flags":[]}"#, "column 17: \"flags\" is unknown"),
        (r#"{"id":2,"days":{"2020-01-01":{}}}"#, "column 30: t/r has no `daily`"),
        (r#"{"id":2,"actors":{"a":["x",""]}}"#, "column 28: an id cannot be empty"),
        (r#"{"id":1.2e17,"values":{}}"#, "column 7: expected a string or an integer"),
        (r#"{"values":{"a":1}}"#, "column 1: there is no `id`"),
        (r#"{"id":2,"values":{"a":1"#, "column 23: EOF"),
    ];
    for (line, message) in cases {
        let file = format!("\u{feff}{}\r\n\r\n{line}\r\n", r#"{"id":1,"values":{"a":"1"}}"#);
        import(&project, file, &[]).fails_with(&[&format!("line 3, {message}")]);
    }
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn what_cannot_be_a_file_of_records_is_refused_by_name() {
    let (_redis, project) = start("ids = \"dense\"");
    import(&project, "id,a\n007,1\n", &[]).fails_with(&["line 2, column 1", "dense ids"]);
    import(&project, "x".repeat(5 << 20), &[]).fails_with(&["line 1: it is over 4 MiB"]);
    for start in ["id,a\n1,\"", "{\"id\":1}\n"] {
        import(&project, start.to_owned() + &"x".repeat(5 << 20), &[])
            .fails_with(&["line 2: it is over 4 MiB"]);
    }
    import(&project, "id,a\n", &["--name", "june"]).fails_with(&["--mode add"]);
    import(&project, "id,a\n", &["--encoding", "klingon"]).fails_with(&["--encoding", "label"]);
    import(&project, "id,a\n", &["--thousands", "0"]).fails_with(&["--thousands", "comma"]);
    import(&project, "id,a\n", &["--field", "a"]).fails_with(&["--field"]);
    import(&project, "id,a\n", &["--again"]).fails_with(&["--mode add"]);
    project.run(&["import", NAME, "absent.csv"]).fails_with(&["absent.csv"]);
    project.run(&["import", "no/such", "in"]).fails_with(&["no/such is not registered"]);
}
