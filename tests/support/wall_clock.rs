//! A wall clock that a test sets, for any process that it starts. It needs Linux and `cc`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use super::run;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/wall_clock.c");
const LIBRARY: &str = "wall_clock.so";
const OFFSET: &str = "offset";

/// It keeps running after it is set, and its clones are the same clock. Monotonic time stays real,
/// so a step fires no timeout.
#[derive(Clone)]
pub struct WallClock {
    folder: Arc<TempDir>,
}

impl WallClock {
    /// `time` is in RFC 3339.
    pub fn at(time: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let library = folder.path().join(LIBRARY);
        run(Command::new("cc").args(["-shared", "-fPIC", SOURCE, "-ldl", "-o"]).arg(library)).ok();
        File::create(folder.path().join(OFFSET)).unwrap();

        let clock = Self { folder: Arc::new(folder) };
        clock.set(time);
        clock
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::now() + self.read_offset()
    }

    pub fn set(&self, time: &str) {
        let time: Timestamp = time.parse().unwrap();
        self.write_offset(time.duration_since(Timestamp::now()));
    }

    pub fn advance(&self, step: SignedDuration) {
        self.write_offset(self.read_offset() + step);
    }

    /// Makes the process that `command` starts read this clock.
    pub fn apply_to(&self, command: &mut Command) {
        command.env("LD_PRELOAD", self.folder.path().join(LIBRARY));
        command.env("WALL_CLOCK_OFFSET", self.folder.path().join(OFFSET));
    }

    fn read_offset(&self) -> SignedDuration {
        let bytes = std::fs::read(self.folder.path().join(OFFSET)).unwrap();
        SignedDuration::from_nanos(i64::from_ne_bytes(bytes.try_into().unwrap()))
    }

    /// Writes in place, because truncating the file would crash a process that has it mapped.
    fn write_offset(&self, offset: SignedDuration) {
        let nanoseconds = i64::try_from(offset.as_nanos()).unwrap();
        let file = File::options().write(true).open(self.folder.path().join(OFFSET)).unwrap();
        file.write_all_at(&nanoseconds.to_ne_bytes(), 0).unwrap();
        // Valkey takes a moment to notice that its wall clock has stepped.
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}
