//! Ctrl-C, for work that has something to finish or to say before it stops.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// What shells report for a process that Ctrl-C ended.
pub const EXIT_STATUS: u8 = 130;

static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on Ctrl-C raises a flag. Another Ctrl-C while it is raised ends the process, which loses no commit.
pub fn catch() -> Result<()> {
    flag::register_conditional_shutdown(SIGINT, EXIT_STATUS.into(), RAISED.clone())?;
    flag::register(SIGINT, RAISED.clone())?;
    Ok(())
}

/// Like [`catch`], and SIGTERM raises the flag too.
pub fn catch_with_termination() -> Result<()> {
    flag::register(SIGTERM, RAISED.clone())?;
    catch()
}

/// Returns once the flag is raised.
pub fn wait() {
    while !is_raised() {
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Whether Ctrl-C was pressed.
pub fn is_raised() -> bool {
    RAISED.load(Ordering::Relaxed)
}

/// Fails if Ctrl-C was pressed.
pub fn check() -> Result<()> {
    ensure!(!is_raised(), "interrupted");
    Ok(())
}

/// Lowers the flag, once the interruption is dealt with.
pub fn clear() {
    RAISED.store(false, Ordering::Relaxed);
}
