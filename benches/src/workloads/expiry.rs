//! Deleting the sessions that have expired.

use anyhow::{Result, ensure};

use super::{CHECK_STRIDE, Run, collect, find_by_id};
use crate::data::{self, SWEEP_MILLIS};
use crate::engines::Schema;
use crate::fields;

impl Run<'_> {
    pub(super) fn expire(&self, phase: &str, batch: usize, scattered: bool) -> Result<()> {
        let sessions = Vec::from_fn(self.docs, |position| data::session(position, self.docs, scattered));
        let engine = (self.open)(Schema::Sessions)?;
        sessions.chunks(100_000).try_for_each(|batch| engine.insert(batch))?;
        engine.settle()?;

        engine.start_expiry()?;
        let meter = self.meter(&*engine);
        let mut deleted = 0;
        while let count @ 1.. = engine.sweep(batch)? {
            deleted += count;
        }
        let expired = sessions.iter().filter(|session| fields::expires_at(session) < SWEEP_MILLIS);
        self.finish(engine, &meter, phase, deleted, Schema::Sessions)?;
        ensure!(deleted == expired.count(), "the sweep deleted the wrong number of sessions");

        // Expiry has not been started on this engine, so it shows any session that was hidden and not deleted.
        let engine = (self.open)(Schema::Sessions)?;
        for session in sessions.iter().step_by(CHECK_STRIDE) {
            let expected = (fields::expires_at(session) >= SWEEP_MILLIS).then_some(session);
            let by_token = collect(|visit| engine.by_unique(fields::text(session, "token"), visit))?;
            let is_right = by_token.iter().eq(expected) && find_by_id(&*engine, session)?.iter().eq(expected);
            ensure!(is_right, "the sweep deleted the wrong sessions");
        }
        engine.close()
    }
}
