//! A table gives the same records, in whichever mix of ways it was saved.

use fastrand::Rng;

use super::{DAILY, export, import, start};
use crate::support::day;

const IDS: [&str; 6] = ["7", "007", "a b", "thé", "x,y;z", "say \"hi\""];

/// A way to save a file, and the flags that it needs.
struct Saving {
    random: Rng,
    delimiter: &'static str,
    line_end: &'static str,
    thousands: Option<&'static str>,
    date_format: &'static str,
}

impl Saving {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            delimiter: random.choice([",", ";", "\t"]).unwrap(),
            line_end: random.choice(["\n", "\r\n", "\r", "\r\r\n"]).unwrap(),
            thousands: random.choice([None, Some(","), Some("."), Some("\u{a0}")]).unwrap(),
            date_format: random.choice(["%F", "%Y/%m/%d", "%d.%m.%Y", "%b %-d, %Y"]).unwrap(),
            random,
        }
    }

    fn line(&mut self, cells: &[String]) -> String {
        let mut cell = |text: &String| {
            let padded = format!("{text}{}", " ".repeat(self.random.usize(..2)));
            let is_quoted = text.contains([',', ';', '"', '\n']) || self.random.bool();
            if is_quoted { format!("\"{}\"", padded.replace('"', "\"\"")) } else { padded }
        };
        let line = cells.iter().map(&mut cell).collect::<Vec<_>>().join(self.delimiter);
        let empty_row = self.delimiter.repeat(self.random.choice([0, cells.len() - 1]).unwrap());
        let gap = if self.random.u8(..4) == 0 { empty_row + self.line_end } else { String::new() };
        line + self.line_end + &gap
    }

    fn number(&self, value: u32) -> String {
        match self.thousands {
            Some(mark) if value >= 1_000 => format!("{}{mark}{:03}", value / 1_000, value % 1_000),
            _ => value.to_string(),
        }
    }

    fn bytes(&mut self, text: &str) -> Vec<u8> {
        match self.random.u8(..3) {
            0 => text.into(),
            1 => format!("\u{feff}{text}").into(),
            _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        }
    }
}

#[test]
fn totals_and_days_import_alike_however_they_were_saved() {
    let ((_clean_redis, clean), (_redis, project)) = (start(DAILY), start(DAILY));
    for seed in 0..40 {
        let mut saving = Saving::new(seed);
        let date: Option<jiff::civil::Date> = (seed % 2 == 1).then(|| day(-1).parse().unwrap());
        let mut order: Vec<_> = (0..3 + usize::from(date.is_some())).collect();
        saving.random.shuffle(&mut order);
        let in_order =
            |cells: [String; 4]| Vec::from_iter(order.iter().map(|&at| cells[at].clone()));

        let mut file = ["", "Report, by page\n\n", "sep=;\n"][seed as usize % 3].to_owned();
        file += &saving.line(&in_order(["PAGE\u{a0}ID", "C", "Title", "Day"].map(String::from)));
        let mut ndjson = String::new();
        for id in IDS {
            let value = saving.random.u32(..1_000_000);
            let title = saving.random.choice(["Cats", "One, two\nthree, four", "\"5\""]).unwrap();
            let spelled = date.map(|date| date.strftime(saving.date_format).to_string());
            let cells =
                [id.into(), saving.number(value), title.into(), spelled.unwrap_or_default()];
            file += &saving.line(&in_order(cells));
            ndjson += &match date {
                Some(date) => {
                    format!("{{\"id\":{id:?},\"days\":{{\"{date}\":{{\"c\":{value}}}}}}}\n")
                }
                None => format!("{{\"id\":{id:?},\"values\":{{\"c\":{value}}}}}\n"),
            };
        }
        let mut flags = vec!["--map", "Page ID=id"];
        flags.extend(saving.thousands.into_iter().flat_map(|mark| ["--thousands", mark]));
        import(&clean, ndjson, &[]).ok();
        let output = import(&project, saving.bytes(&file), &flags);
        assert_eq!(
            export(&project, &[]),
            export(&clean, &[]),
            "seed {seed}: {file:?}: {}",
            output.stderr
        );
    }
}
