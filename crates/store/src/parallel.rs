//! Spreads a few long jobs over the cores.

use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

/// How many threads a long job is worth. Asking reads files, so it is done once. Past a few, memory is the limit.
pub static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(8));

/// Gives what `work` makes of each item, in order. It uses up to `threads` threads, the caller's among them.
pub fn map_in_parallel<T: Send, R: Send>(items: Vec<T>, threads: usize, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let helpers = threads.min(items.len()).saturating_sub(1);
    let waiting = Mutex::new(items.into_iter().enumerate());
    let drain = || Vec::from_iter(std::iter::from_fn(|| waiting.lock().next()).map(|(at, item)| (at, work(item))));
    let mut done = thread::scope(|scope| {
        // If the system has no thread to spare, the caller does more.
        let spawn = |_| thread::Builder::new().name("ebbdb-helper".into()).spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (0..helpers).filter_map(spawn).collect();
        let mut done = drain();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|&(at, _)| at);
    done.into_iter().map(|(_, result)| result).collect()
}
