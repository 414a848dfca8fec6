//! Time and peak memory of import and export, at two sizes.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::time::{Duration, Instant};

use crate::support::{Process, Project, Redis, layout};
use crate::{peak_megabytes, verdict};

const SIZES: [u64; 2] = [100_000, 1_000_000];
const FIELDS: [&str; 8] =
    ["views", "likes", "favorites", "comments", "reposts", "reports", "shares", "tips"];
const MEGABYTES_MAX: f64 = 50.;
/// "About ten times as long", with room for a noisy machine.
const RATIO_MAX: f64 = 13.;
const MICROSECONDS_MAX: f64 = 30.;
const RUN_TIMEOUT: Duration = Duration::from_secs(600);

struct Run {
    seconds: f64,
    megabytes: f64,
}

pub fn run() {
    println!("`posts/stats`, eight fields a record, in no order. Memory is the command's peak.\n");
    println!(
        "| Command | 100,000 records | 1,000,000 records | Time ratio \
         | Under {MEGABYTES_MAX} MB | Ratio at most {RATIO_MAX} | µs a record | At most {MICROSECONDS_MAX} |"
    );
    println!("|---|---|---|---|---|---|--:|---|");
    for (format, storage) in [("ndjson", "keys"), ("csv", "keys"), ("ndjson", "packed")] {
        let [small, large] = SIZES.map(|records| there_and_back(format, storage, records));
        for (command, (small, large)) in ["import", "export"].iter().zip(small.iter().zip(&large)) {
            let cell = |run: &Run| format!("{:.1} s, {:.0} MB", run.seconds, run.megabytes);
            let ratio = large.seconds / small.seconds;
            let microseconds = large.seconds * 1e6 / SIZES[1] as f64;
            println!(
                "| `{command}`, {}, {storage} | {} | {} | {ratio:.1} | {} | {} | {microseconds:.1} | {} |",
                format.to_uppercase(),
                cell(small),
                cell(large),
                verdict(large.megabytes < MEGABYTES_MAX),
                verdict(ratio <= RATIO_MAX),
                verdict(microseconds <= MICROSECONDS_MAX)
            );
        }
    }
}

fn there_and_back(format: &str, storage: &str, records: u64) -> [Run; 2] {
    let redis = Redis::start();
    let fields = FIELDS.map(|name| format!("{name} u32 sat"));
    let file = layout("posts/stats", 1, &format!("storage = {storage:?}"), &fields);
    let project = Project::new(&redis.url()).layouts(&[file]);
    write_file(File::create(project.path().join("in")).unwrap(), format, records).unwrap();
    let import = measure(&project, &["import", "posts/stats", "in"]);
    let export = measure(&project, &["export", "posts/stats", "--format", format]);

    let lines = |name| {
        let file = BufReader::new(File::open(project.path().join(name)).unwrap());
        let mut lines: Vec<_> = file.lines().map(Result::unwrap).collect();
        lines.sort_unstable();
        lines
    };
    assert!(lines("in") == lines("out"), "the export differs from what was imported");
    [import, export]
}

fn write_file(file: File, format: &str, records: u64) -> std::io::Result<()> {
    let (mut out, mut random) = (BufWriter::new(file), fastrand::Rng::with_seed(1));
    let mut ids: Vec<_> = (1_000_000..1_000_000 + records).collect();
    random.shuffle(&mut ids);
    if format == "csv" {
        writeln!(out, "id,{}", FIELDS.join(","))?;
    }
    for id in ids {
        let values = FIELDS.map(|field| (field, random.u32(..100_000)));
        if format == "csv" {
            writeln!(out, "{id},{}", values.map(|(_, value)| value.to_string()).join(","))?;
        } else {
            let values = values.map(|(field, value)| format!("{field:?}:{value}")).join(",");
            writeln!(out, r#"{{"id":"{id}","values":{{{values}}}}}"#)?;
        }
    }
    out.flush()
}

/// Standard output goes to the file `out`.
fn measure(project: &Project, words: &[&str]) -> Run {
    let (out, start) = (File::create(project.path().join("out")).unwrap(), Instant::now());
    let (mut process, mut megabytes) = (Process::spawn(project.command(words).stdout(out)), 0.);
    while let Some(peak) = peak_megabytes(process.id()) {
        assert!(start.elapsed() < RUN_TIMEOUT, "{words:?} does not end");
        megabytes = peak;
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(process.wait().success() && megabytes > 0., "{words:?} failed, or was not measured");
    Run { seconds: start.elapsed().as_secs_f64(), megabytes }
}
