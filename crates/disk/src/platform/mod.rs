//! What differs between operating systems. Each submodule offers the same functions.

cfg_select! {
    unix => {
        mod unix;
        pub(crate) use unix::*;
    }
    windows => {
        mod windows;
        pub(crate) use windows::*;
    }
}

/// The outcome of an attempt to lock.
pub(crate) enum Locking {
    Held(LockGuard),
    Refused,
}
