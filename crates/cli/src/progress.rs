//! Progress bars. They are drawn on standard error, only on a terminal, and leave nothing behind.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A bar that counts bytes, towards `total` if that is known.
pub fn bytes(label: impl ToString, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => start(label, total, "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => start(label, total, "{spinner} {msg} {bytes}"),
    }
}

/// A bar that counts documents, towards `total` if that is known.
pub fn documents(label: impl ToString, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => start(label, total, "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left"),
        None => start(label, total, "{spinner} {msg} {human_pos}"),
    }
}

/// A sign of life, for work that can't be counted.
pub fn spinner(label: impl ToString) -> ProgressBar {
    start(label, None, "{spinner} {msg} {elapsed}")
}

/// Takes the bars off the screen while `print` runs.
pub fn suspend<T>(print: impl FnOnce() -> T) -> T {
    BARS.suspend(print)
}

fn start(label: impl ToString, total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    let bar = BARS.add(total.map_or_else(ProgressBar::no_length, ProgressBar::new));
    let bar = bar.with_style(style).with_message(label.to_string()).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}
