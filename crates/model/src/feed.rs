//! A reader of the change feed, who checks each change and resumes after each restart.

use std::collections::BTreeMap;
use std::time::Duration;

use bson::RawDocumentBuf;
use ebbdb_store::{Change, ChangeKind, Error, Reason, Retention, Start, Store, Token, Watch};

use crate::model::Model;
use crate::state::{Event, State};
use crate::{Result, ensure};

pub(crate) const FOREVER: Option<Retention> = Some(Retention::Size(u64::MAX));

#[derive(Debug)]
pub(crate) struct Feed {
    /// `None` while the store is closed.
    pub watch: Option<Watch>,
    token: Token,
    /// The documents that it has seen come and not go, by collection and `_id`.
    mirror: BTreeMap<String, BTreeMap<i32, RawDocumentBuf>>,
    /// All history after the token has to outlive a restart.
    pub is_retained: bool,
}

impl Feed {
    /// `watch` starts now.
    pub fn new(watch: Watch, model: &mut Model) -> Self {
        // A token has to outlive a crash, and so must all that lies before it.
        model.sync();
        model.forget_events();
        Self { token: watch.token(), watch: Some(watch), mirror: BTreeMap::new(), is_retained: false }
    }

    /// Reads up to `limit` changes. A change that is shown is durable, so the states
    /// without it cease to be possible.
    pub fn read(&mut self, model: &mut Model, limit: usize) -> Result<()> {
        let is_drained = self.take(&mut model.possible, limit, true)?;
        model.state.unread = model.possible.last().expect("each change was expected").unread.clone();
        let missing = &model.possible[0].unread;
        ensure!(!is_drained || missing.is_empty(), "the feed lacks the durable changes {missing:?}");
        self.is_retained = model.possible.iter().all(|state| state.retention == FOREVER);
        Ok(())
    }

    /// Reads all that a restart has left, which tells which state was recovered. Says whether the feed goes on.
    pub fn resume(&mut self, store: &Store, model: &mut Model) -> Result<bool> {
        self.watch = match store.watch(Start::After(self.token)) {
            Err(Error::HistoryLost) if !self.is_retained => return Ok(false),
            watch => Some(watch?),
        };
        self.take(&mut model.possible, usize::MAX, self.is_retained)?;
        model.possible.retain(|state| state.unread.is_empty());
        ensure!(!model.possible.is_empty(), "the resumed feed lacks changes that were recovered");
        Ok(true)
    }

    /// Once all that is gone has been swept, the feed must have told of it.
    pub fn check_swept(&self, state: &State) -> Result<()> {
        for document in self.mirror.values().flat_map(BTreeMap::values) {
            ensure!(state.documents().any(|live| live.bytes == *document), "the feed never deleted {document:?}");
        }
        Ok(())
    }

    /// Says whether the feed ran dry.
    fn take(&mut self, possible: &mut Vec<State>, limit: usize, has_images: bool) -> Result<bool> {
        for _ in 0..limit {
            let watch = self.watch.as_mut().expect("the store is open");
            let change = watch.next(Duration::ZERO)?;
            self.token = watch.token();
            let Some(change) = change else { return Ok(true) };
            ensure!(!has_images || change.id.is_none() || change.document.is_some(), "no image in {change:?}");
            if change.kind != ChangeKind::Delete(Reason::Expired) {
                let expected = possible.last().and_then(|state| state.unread.front().cloned());
                possible.retain_mut(|state| state.unread.pop_front().is_some_and(|event| tells_of(&change, &event)));
                ensure!(!possible.is_empty(), "the feed shows {change:?}, not {expected:?}");
            }
            self.reflect(change)?;
        }
        Ok(false)
    }

    fn reflect(&mut self, change: Change) -> Result<()> {
        let mut documents = self.mirror.remove(&change.namespace).unwrap_or_default();
        let id = change.id.as_ref().and_then(|id| id.as_value().as_i32());
        let before = id.and_then(|id| documents.remove(&id));
        let namespace = match &change.kind {
            ChangeKind::Drop => return Ok(()),
            ChangeKind::Rename(to) => to,
            ChangeKind::Delete(_) => {
                let is_last_image = before.is_none() || change.document.is_none() || before == change.document;
                ensure!(is_last_image, "the last image is wrong in {change:?}");
                &change.namespace
            }
            ChangeKind::Insert | ChangeKind::Update => {
                ensure!(before.is_none() || change.kind == ChangeKind::Update, "no delete came before {change:?}");
                documents.extend(id.zip(change.document.clone()));
                &change.namespace
            }
        };
        self.mirror.insert(namespace.clone(), documents);
        Ok(())
    }
}

fn tells_of(change: &Change, event: &Event) -> bool {
    let document = event.document.as_deref();
    (change.namespace.as_str(), &change.kind) == (event.name.namespace(), &event.kind)
        && change.id.as_ref().and_then(|id| id.as_value().as_i32()) == document.map(|it| it.fields.id)
        && change.document.as_ref().is_none_or(|image| Some(image) == document.map(|it| &it.bytes))
}
