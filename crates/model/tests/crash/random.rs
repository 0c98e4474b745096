//! Seeded workloads against the model.

use ebbdb_model::{Settings, Tally, Workload};

use crate::support::survive;

fn with_crashes(seed: u64, steps: usize, crash_share: f32) -> Workload {
    let Workload { settings, steps } = Workload::random(seed, steps);
    Workload { settings: Settings { crash_share, recovery_crash_share: 0.05, ..settings }, steps }
}

#[test]
fn the_store_agrees_with_the_model() {
    let mut tally = Tally::default();
    (0..16).for_each(|seed| tally += survive(with_crashes(seed, 150, 0.02)));
    assert!(tally.crash_states > 250 && tally.faults > 25, "{tally:?}");
}

#[test]
fn commits_may_fall_in_the_midst_of_checkpoints_merges_cleaning_and_builds() {
    let overlapping = (100..).map(|seed| with_crashes(seed, 120, 0.1)).filter(|it| it.settings.overlaps);
    overlapping.take(6).for_each(|workload| _ = survive(workload));
}

#[test]
fn a_seed_reproduces_a_run_exactly() {
    let run = || {
        let Workload { settings, steps } = with_crashes(7, 100, 0.02);
        let mut simulation = ebbdb_model::Simulation::new(settings);
        simulation.run(&steps).unwrap();
        (simulation.tally(), simulation.disk().counters(), simulation.disk().used_bytes())
    };
    assert_eq!(run(), run());
}
