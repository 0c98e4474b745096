//! The tests can fail: each sync in the engine is left out in turn, and one of them must notice.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use ebbdb_disk::{Access, Action as Io, Disk, SimDisk, Survival, SyncSite};
use ebbdb_model::{IndexKind, Settings, Simulation, Workload};
use ebbdb_pager::{META_FILE, MetaFile};
use parking_lot::Mutex;

use crate::support::{CARTS, cart, ids, insert, open};
use crate::tour;

/// The sync sites that a scenario passed, or how it failed.
type Outcome = Result<Vec<SyncSite>, String>;
type Scenario = fn(u64, Option<SyncSite>) -> Outcome;

fn disk_without(seed: u64, skipped: Option<SyncSite>) -> SimDisk {
    let disk = SimDisk::new(seed);
    skipped.inspect(|site| disk.skip_syncs_from(site));
    disk
}

/// Gathers what `take` makes of the disk before each sync.
fn before_each_sync(disk: &SimDisk, take: fn(&SimDisk) -> SimDisk) -> Arc<Mutex<Vec<SimDisk>>> {
    let images = Arc::<Mutex<Vec<_>>>::default();
    let gathered = images.clone();
    disk.observe(move |disk, operation| {
        if let Io::Sync { .. } | Io::SyncFolder { .. } = operation.action {
            gathered.lock().push(take(disk));
        }
    });
    images
}

fn tour(seed: u64, skipped_sync: Option<SyncSite>) -> Outcome {
    let Workload { settings, steps } = tour::with_cuts(Settings { skipped_sync, ..Settings::new(seed) }, 0.0);
    // With no sync left out, other tests make the cuts.
    let mut simulation = Simulation::new(Settings { crash_share: skipped_sync.map_or(0.0, |_| 1.0), ..settings });
    simulation.run(&steps).map(|()| simulation.disk().sync_sites()).map_err(|violation| violation.0)
}

/// A process is killed at each sync of a creation, and the next one loses power at each sync of its open.
fn killed_creation(seed: u64, skipped: Option<SyncSite>) -> Outcome {
    let disk = disk_without(seed, skipped);
    let kills = before_each_sync(&disk, SimDisk::kill_image);
    drop(open(&disk).unwrap());
    for killed in kills.lock().iter().take(4) {
        let moments = before_each_sync(killed, SimDisk::kill_image);
        drop(open(killed).unwrap());
        for moment in moments.lock().iter().take(4) {
            (0..8).try_for_each(|_| open(&moment.power_cut()).map(drop)).map_err(|error| error.to_string())?;
        }
    }
    Ok(disk.sync_sites())
}

/// A commit that an open has shown stays, though the process that made it never synced it.
fn killed_commit(seed: u64, skipped: Option<SyncSite>) -> Outcome {
    let disk = disk_without(seed, skipped);
    let (store, kills) = (open(&disk).unwrap(), before_each_sync(&disk, SimDisk::kill_image));
    insert(&store, &cart(1, 0)).unwrap();
    let killed = kills.lock().remove(0);
    let store = open(&killed).unwrap();
    assert_eq!(ids(&store), [1]);
    holds_the_cart(&killed.crash_image(Survival::Nothing)).map(|()| killed.sync_sites())
}

/// In the tour, a change of segment happens to sync the folder for the build.
fn build(seed: u64, skipped: Option<SyncSite>) -> Outcome {
    let disk = disk_without(seed, skipped);
    let store = open(&disk).unwrap();
    insert(&store, &cart(1, 0)).unwrap();
    store.create_indexes(CARTS, &[IndexKind::Code.spec(None)]).unwrap();
    holds_the_cart(&disk.crash_image(Survival::Nothing)).map(|()| disk.sync_sites())
}

fn holds_the_cart(disk: &SimDisk) -> Result<(), String> {
    (ids(&open(disk).map_err(|error| error.to_string())?) == [1]).ok_or("the cart is lost".into())
}

/// With no room for a checkpoint of its own, a backup is durable all the same.
fn backup_to_a_disk_that_fills(seed: u64, skipped: Option<SyncSite>) -> Outcome {
    let (store, target) = (open(&SimDisk::new(seed)).unwrap(), disk_without(seed, skipped));
    insert(&store, &cart(1, 0)).unwrap();
    target.observe(|target, operation| {
        if operation.action == Io::Lock {
            target.set_capacity(Some(0));
        }
    });
    store.backup(Arc::new(target.clone())).map_err(|error| error.to_string())?;
    holds_the_cart(&target.crash_image(Survival::Nothing)).map(|()| target.sync_sites())
}

/// A process is killed with one meta slot unsynced. Tearing both slots at once takes many tries.
fn killed_checkpoint(seed: u64, skipped: Option<SyncSite>) -> Outcome {
    let disk = disk_without(seed, skipped);
    let mut meta = MetaFile::create(&disk).unwrap();
    disk.sync().unwrap();
    let kills = before_each_sync(&disk, SimDisk::kill_image);
    meta.write(None, true).unwrap();
    let killed = kills.lock().remove(0);
    let mut meta = MetaFile::open(&killed, Access::Write).unwrap();
    let moments = before_each_sync(&killed, SimDisk::kill_image);
    meta.write(None, false).unwrap();
    let moment = moments.lock().remove(0);
    let reopen = |_| MetaFile::open(&moment.power_cut(), Access::Read).map(drop).map_err(|error| error.to_string());
    (0..5000)
        .try_for_each(reopen)
        .map(|()| killed.sync_sites().into_iter().filter(|site| site.file() != file!()).collect())
}

/// A backup that is cut short has no meta file, or one that is not whole, or all the data.
fn backup(seed: u64, skipped: Option<SyncSite>) -> Outcome {
    let (store, target) = (open(&SimDisk::new(seed)).unwrap(), disk_without(seed, skipped));
    insert(&store, &cart(1, 0)).unwrap();
    let moments = before_each_sync(&target, SimDisk::kill_image);
    store.backup(Arc::new(target.clone())).unwrap();
    let cuts: Vec<_> = moments.lock().iter().flat_map(|it| Vec::from_fn(6, |_| it.power_cut())).collect();
    let has_meta = |cut: &SimDisk| cut.list().unwrap().contains(&META_FILE.into());
    let begun = cuts.into_iter().filter(|cut| has_meta(cut) && MetaFile::open(cut, Access::Read).is_ok());
    for cut in begun.chain([target.crash_image(Survival::Nothing)]) {
        holds_the_cart(&cut)?;
    }
    Ok(target.sync_sites())
}

fn count_syncs_in(path: &Path) -> usize {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| count_syncs_in(&entry.unwrap().path())).sum(),
        Err(_) => fs::read_to_string(path).unwrap().matches(".sync()").count(),
    }
}

#[test]
fn leaving_out_any_one_sync_is_caught() {
    let scenarios: [Scenario; 7] =
        [killed_commit, build, killed_creation, backup, backup_to_a_disk_that_fills, tour, killed_checkpoint];
    let passed = scenarios.map(|scenario| scenario(0, None).unwrap());
    let sites = BTreeSet::from_iter(passed.concat());
    let source = |name| Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{name}/src"));
    let in_source: usize = ["pager", "wal", "btree", "store"].map(|name| count_syncs_in(&source(name))).iter().sum();
    assert_eq!(sites.len(), in_source, "the scenarios must pass every sync, and pass only {sites:#?}");

    let is_caught = |site: &SyncSite| {
        let passing = scenarios.iter().zip(&passed).filter(|(_, sites)| sites.contains(site));
        (0..3).any(|seed| passing.clone().any(|(scenario, _)| scenario(seed, Some(site)).is_err()))
    };
    let missed: Vec<_> = sites.into_iter().filter(|site| !is_caught(site)).map(ToString::to_string).collect();
    assert!(missed.is_empty(), "these syncs are needless, or the tests have a gap: {missed:?}");
}

#[test]
fn a_failing_run_shrinks_to_the_step_that_matters() {
    let mut simulation = Simulation::new(Settings::new(0));
    simulation.run(&tour::steps()[..1]).unwrap();
    let skipped_sync = simulation.disk().sync_sites().into_iter().find(|site| site.file().ends_with("group_commit.rs"));
    let settings = Settings { skipped_sync, crash_share: 1.0, ..Settings::new(0) };
    let workload = Workload { settings, steps: tour::steps()[..8].into() };
    let violation = workload.run().unwrap_err();
    let (shortest, _) = workload.shrink(violation);
    assert!(shortest.steps.len() <= 2 && shortest.run().is_err(), "{shortest}");
}
