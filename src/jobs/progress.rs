//! Progress on standard error, drawn only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Counts `unit`s, such as keys, when there is no telling how many there are.
pub fn counter(task: &str, unit: &str) -> ProgressBar {
    styled(
        ProgressBar::no_length(),
        task,
        &format!("{{spinner}} {{prefix}}: {{human_pos}} {unit} ({{elapsed}})"),
    )
}

/// Shows how much of `length` is done.
pub fn bar(task: &str, length: u64) -> ProgressBar {
    styled(ProgressBar::new(length), task, "{prefix} {wide_bar} {percent}% ({eta} left)")
}

fn styled(bar: ProgressBar, task: &str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    bar.with_style(style).with_prefix(task.to_owned()).with_finish(ProgressFinish::AndClear)
}
