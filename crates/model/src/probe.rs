//! Looks at what a crash would have left, without disturbing the run.

use std::collections::BTreeSet;
use std::sync::Arc;

use ebbdb_disk::{Access, Disk, Fault, SimDisk, Survival};
use ebbdb_store::{Options, Store};
use ebbdb_ttl::TestClock;
use fastrand::Rng;

use crate::compare::{Contents, verify};
use crate::model::Time;
use crate::recorder::{Image, Recorder};
use crate::state::State;
use crate::{Result, Settings, ensure};

pub(crate) struct Prober {
    pub settings: Settings,
    pub rng: Rng,
    pub crash_states: u64,
}

impl Prober {
    /// Recovers from each image, and expects one of `possible`. A kill loses none of the first `commits`.
    pub fn probe(&mut self, images: Vec<Image>, possible: &[&State], commits: u64, now: i64) -> Result<()> {
        images.into_iter().try_for_each(|image| {
            let is_deep = self.rng.f32() < self.settings.recovery_crash_share;
            self.recover(image, possible, commits, now, is_deep)
        })
    }

    fn recover(&mut self, image: Image, possible: &[&State], commits: u64, now: i64, is_deep: bool) -> Result<()> {
        let Image { before, disk, is_kill } = image;
        let commits = if is_kill { commits } else { 0 };
        // A pause shows all that the stored horizon does not hide.
        let time = Time { now, paused: self.rng.bool() };
        let mut run = || {
            let recorder = is_deep.then(|| Recorder::new(self.rng.fork(), 1.0)).inspect(|it| it.attach(&disk));
            let contents = self.open(&disk, time, possible.iter().copied().filter(|it| it.commits >= commits))?;
            let Some(recorder) = recorder else { return Ok(()) };
            for image in recorder.take_images() {
                self.recover(image, possible, commits, now, false)?;
            }
            // What an open has shown, the next power cut must not take back.
            let shown = possible.iter().copied().filter(|state| contents.shows(state, time.horizon()));
            let again = self.open(&disk.power_cut(), time, shown);
            again.map(drop).map_err(|violation| violation.during("after the recovery and a power cut"))
        };
        let what = if is_kill { "a kill" } else { "a power cut" };
        run().map_err(|violation| violation.during(format_args!("after {what} before {before}")))
    }

    fn open<'a>(
        &mut self,
        disk: &SimDisk,
        time: Time,
        expected: impl DoubleEndedIterator<Item = &'a State> + Clone,
    ) -> Result<Contents> {
        self.crash_states += 1;
        let options = Options { expiry_paused: time.paused, ..self.settings.options(&TestClock::new(time.now)) };
        let store = Store::open(Arc::new(disk.clone()), options)?;
        // This keeps the store from closing cleanly.
        disk.inject(Fault::Halt, 0);
        disk.observe(|_, _| ());
        let contents = Contents::read(store.snapshot()?)?;
        contents.expect(expected, time.horizon())?;
        verify(&store).map(|()| contents)
    }
}

/// Fails if a power cut would bring a file back, or leave one with any of the `markers` in it.
pub(crate) fn check_erased(disk: &SimDisk, markers: &BTreeSet<u32>) -> Result<()> {
    let (image, present) = (disk.crash_image(Survival::Nothing), disk.kill_image().list()?);
    for name in image.list()? {
        ensure!(present.contains(&name), "after compaction a power cut brings {name} back");
        let map = image.open(&name, Access::Read)?.map()?;
        let words = map.get(0, map.size() as usize).unwrap_or_default().split(|byte| !byte.is_ascii_hexdigit());
        for digits in words.flat_map(<[u8]>::array_windows::<8>) {
            let marker = u32::from_str_radix(str::from_utf8(digits)?, 16)?;
            ensure!(!markers.contains(&marker), "after compaction {name} still holds the document #{marker}");
        }
    }
    Ok(())
}
