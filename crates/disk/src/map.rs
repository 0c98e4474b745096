//! Bytes that are read in place while others of the same file are written: all of ebbdb's `unsafe` use of memory.
//!
//! # Why this is sound
//!
//! A `&[u8]` needs memory that stays allocated, is initialised, and does not change while it is borrowed.
//!
//! 1. **Allocated.** A [`Map`] shares the ownership of its region, a region never moves or shrinks, and each slice is
//!    checked against the size and borrows from the map.
//! 2. **Initialised.** Regions start as zeros or as a file's bytes.
//! 3. **Unchanged.** No reference to a whole region is ever made: it is held by a raw pointer, and a slice covers only
//!    the bytes asked for. So a write is harmless unless it hits those very bytes. The compiler cannot check that it
//!    doesn't; the engine's design does. Log records and pages are written once, before their address is published,
//!    and space is reused only by making a new file. The folder's lock keeps other writers out.
//!
//! The argument ends where the lock does. A program that ignores it and changes a mapped file changes bytes under a
//! borrow, and if it truncates the file, or the device fails a read, the process gets `SIGBUS`. Code that expects
//! damage uses [`File::read_at`](crate::File::read_at), which reports both as errors.

#![expect(unsafe_code, reason = "mapped memory has no safe interface; the argument is above")]

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{fmt, fs, io, slice};

use memmap2::{MmapOptions, MmapRaw};

const CACHE_LINE_BYTES: usize = 64;

/// Up to here, clearing heap memory is cheaper than asking the kernel for pages and faulting them in.
const LARGEST_HEAP_REGION_BYTES: usize = 512 << 10;

/// Memory at a fixed address.
enum Region {
    Heap(NonNull<[u8]>),
    Mapped(MmapRaw),
}

// SAFETY: a region owns its memory, which is tied to no thread. Access to it follows the module's argument.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    fn on_heap(size: usize) -> Self {
        Self::Heap(NonNull::from(Box::leak(vec![0; size].into_boxed_slice())))
    }

    fn bytes(&self) -> *mut [u8] {
        match self {
            Self::Heap(bytes) => bytes.as_ptr(),
            Self::Mapped(map) => ptr::slice_from_raw_parts_mut(map.as_mut_ptr(), map.len()),
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Self::Heap(bytes) = self {
            // SAFETY: the pointer came from `Box::leak`, and no map is left to borrow from it.
            drop(unsafe { Box::from_raw(bytes.as_ptr()) });
        }
    }
}

/// A read-only view of a file.
///
/// The bytes that [`get`](Self::get) returns must not be written while they are borrowed.
#[derive(Clone)]
pub struct Map {
    // Copied out of the region, so that a read follows one pointer.
    start: *const u8,
    size: usize,
    _region: Arc<Region>,
}

// SAFETY: `start` points into the region, which is `Send` and `Sync` and lives as long as the map.
unsafe impl Send for Map {}
// SAFETY: as above.
unsafe impl Sync for Map {}

impl Map {
    fn new(region: Arc<Region>, size: usize) -> Self {
        let bytes = region.bytes();
        assert!(size <= bytes.len());
        Self { start: bytes.cast(), size, _region: region }
    }

    pub(crate) fn of_file(file: &fs::File) -> io::Result<Self> {
        let map = MmapOptions::new().map_raw_read_only(file)?;
        let size = map.len();
        Ok(Self::new(Arc::new(Region::Mapped(map)), size))
    }

    /// The file's size when it was mapped.
    #[inline]
    pub fn size(&self) -> u64 {
        self.size as u64
    }

    /// The `len` bytes at `offset`, or `None` if they are not all within the map.
    #[inline]
    pub fn get(&self, offset: u64, len: usize) -> Option<&[u8]> {
        let offset = usize::try_from(offset).ok()?;
        // SAFETY: the range is within the region, which outlives the borrow. For the rest, see the module's argument.
        (offset.checked_add(len)? <= self.size).then(|| unsafe { slice::from_raw_parts(self.start.add(offset), len) })
    }

    /// Hints to the processor that these bytes will be read soon. Those outside the map are ignored.
    #[inline]
    pub fn prefetch(&self, offset: u64, len: usize) {
        let Ok(offset) = usize::try_from(offset) else { return };
        let end = offset.saturating_add(len).min(self.size);
        let mut line = offset - offset % CACHE_LINE_BYTES;
        while line < end {
            prefetch_line(self.start.wrapping_add(line));
            line += CACHE_LINE_BYTES;
        }
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Map").field("size", &self.size).finish_non_exhaustive()
    }
}

#[inline]
fn prefetch_line(address: *const u8) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: a prefetch cannot fault, and every x86-64 processor has it.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
        target_arch = "aarch64" => {
            // SAFETY: a prefetch cannot fault, and changes no register or memory.
            unsafe { std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
        }
        _ => {
            let _ = address;
        }
    }
}

/// Zeroed memory that stands in for a file: it has one writer, and maps of it see the writes.
pub(crate) struct Buffer(Arc<Region>);

impl Buffer {
    /// A large buffer takes memory only as it is written, and gives it back to the system when dropped.
    pub fn zeroed(capacity: usize) -> io::Result<Self> {
        Ok(Self(Arc::new(match capacity {
            ..=LARGEST_HEAP_REGION_BYTES => Region::on_heap(capacity),
            _ => Region::Mapped(MmapOptions::new().len(capacity).map_anon()?.into()),
        })))
    }

    pub fn capacity(&self) -> usize {
        self.0.bytes().len()
    }

    pub fn is_mapped(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn map(&self, size: usize) -> Map {
        Map::new(self.0.clone(), size)
    }

    pub fn read(&self, offset: usize, len: usize) -> &[u8] {
        // SAFETY: the range is in bounds, and the only way to write it needs `&mut self`.
        unsafe { slice::from_raw_parts(self.checked_start(offset, len), len) }
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        // SAFETY: the range is in bounds and writable, as a buffer is never a file's map. For the maps that share it,
        // see the module's argument.
        unsafe { ptr::copy(bytes.as_ptr(), self.checked_start(offset, bytes.len()), bytes.len()) }
    }

    fn checked_start(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset.checked_add(len).is_some_and(|end| end <= self.capacity()));
        self.0.bytes().cast::<u8>().wrapping_add(offset)
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self(Arc::new(Region::on_heap(0)))
    }
}
