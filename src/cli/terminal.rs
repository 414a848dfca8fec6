//! Shows a job's progress and warnings on standard error. Progress is drawn only on a terminal.

use std::cell::RefCell;

use indicatif::{ProgressBar, ProgressStyle};

use crate::jobs::steps::{Extent, Observer, Warning};

pub struct Terminal {
    draws_progress: bool,
    /// The bar of the task under way, if one is drawn.
    bar: RefCell<Option<ProgressBar>>,
}

impl Terminal {
    pub fn new() -> Self {
        Self { draws_progress: true, bar: RefCell::new(None) }
    }

    pub fn without_progress() -> Self {
        Self { draws_progress: false, bar: RefCell::new(None) }
    }
}

impl Observer for Terminal {
    fn task_started(&self, task: &str, extent: Extent) {
        if self.draws_progress {
            self.bar.replace(Some(progress_bar(task, extent)));
        }
    }

    fn task_advanced(&self, amount: u64) {
        if let Some(bar) = &*self.bar.borrow() {
            bar.inc(amount);
        }
    }

    fn task_ended(&self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    fn warn(&self, warning: Warning) {
        let message = describe(warning);
        match &*self.bar.borrow() {
            Some(bar) => bar.suspend(|| eprintln!("{message}")),
            None => eprintln!("{message}"),
        }
    }
}

fn progress_bar(task: &str, extent: Extent) -> ProgressBar {
    let bar = match extent {
        Extent::Known(length) => ProgressBar::new(length)
            .with_style(style("{prefix} {wide_bar} {percent}% ({eta} left)")),
        Extent::Unknown { unit } => {
            let template = format!("{{spinner}} {{prefix}}: {{human_pos}} {unit} ({{elapsed}})");
            ProgressBar::no_length().with_style(style(&template))
        }
    };
    bar.with_prefix(task.to_owned())
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is well formed")
}

fn describe(warning: Warning) -> String {
    match warning {
        Warning::Note(text) => text.to_string(),
        Warning::LostWrite { line: Some(line), row, cause } => {
            format!("line {line}, {row}: {cause}")
        }
        Warning::LostWrite { line: None, row, cause } => format!("{row}: {cause}"),
        Warning::Unreadable { what, cause } => format!("cannot read {what}: {cause}"),
    }
}
