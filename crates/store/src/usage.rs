//! What is still needed of each segment. The cleaner and the checkpoint read it; readers never do.

use std::collections::{BTreeMap, BTreeSet};

use ebbdb_ttl::Millis;
use ebbdb_wal::{Position, Segment};
use serde::{Deserialize, Serialize};

use crate::CollectionId;
use crate::document::Address;

/// What a record does to the segments. Effects wait in the draft until its commit is in the log.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Effect {
    Born {
        collection: CollectionId,
        address: Address,
        dictionary: u64,
        /// The change feed does not show moves.
        is_move: bool,
    },
    /// With `deleted`, the change feed will want the document's last image.
    Died {
        collection: CollectionId,
        address: Address,
        deleted: bool,
    },
    Dropped(CollectionId),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SegmentUsage {
    pub number: u64,
    pub start: Position,
    /// The end of its last commit.
    pub end: Position,
    /// The time of its last commit.
    pub last_time: Millis,
    /// A feed that has read up to here needs nothing of the segment.
    pub needed_until: Position,
    /// The end of the last commit that updated a document by a patch whose base is here.
    pub patched_until: Position,
    /// The bytes of live documents, for each collection that has any.
    pub live: BTreeMap<CollectionId, u64>,
    pub dictionaries: BTreeSet<u64>,
    /// It holds a damaged document, which the cleaner cannot move.
    #[serde(skip)]
    pub stuck: bool,
}

impl SegmentUsage {
    pub fn live_bytes(&self) -> u64 {
        self.live.values().sum()
    }

    pub fn used_bytes(&self) -> u64 {
        self.end - self.start
    }
}

/// The segments that have not been retired, in order. There is one for each extent of the newest version.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub segments: Vec<SegmentUsage>,
    /// From here on the log has no gap.
    pub history_start: Position,
}

impl Usage {
    pub fn live_bytes(&self) -> u64 {
        self.segments.iter().map(SegmentUsage::live_bytes).sum()
    }

    pub fn enter_segment(&mut self, segment: &Segment) {
        let start = segment.start();
        self.segments.push(SegmentUsage {
            number: segment.number(),
            start,
            end: start,
            last_time: Millis::MIN,
            needed_until: start,
            patched_until: start,
            live: BTreeMap::new(),
            dictionaries: BTreeSet::new(),
            stuck: false,
        });
    }

    pub fn segment_at(&mut self, position: Position) -> Option<&mut SegmentUsage> {
        let after = self.segments.partition_point(|segment| segment.start <= position);
        self.segments[..after].last_mut().filter(|segment| position < segment.end)
    }

    /// Books a commit that was made at `time` and ends at `end`, in the last segment.
    pub fn commit(&mut self, end: Position, time: Millis, effects: impl Iterator<Item = Effect>) {
        if let Some(last) = self.segments.last_mut() {
            (last.end, last.needed_until, last.last_time) = (end, end, time);
        }
        for effect in effects {
            match effect {
                Effect::Born { collection, address, dictionary, is_move } => {
                    if let Some(last) = self.segments.last_mut() {
                        *last.live.entry(collection).or_default() += u64::from(address.len);
                        last.dictionaries.extend((dictionary != 0).then_some(dictionary));
                    }
                    if let Some(base) = address.base
                        && let Some(segment) = self.segment_at(base.position)
                    {
                        *segment.live.entry(collection).or_default() += u64::from(base.len);
                        if !is_move {
                            (segment.needed_until, segment.patched_until) = (end, end);
                        }
                    }
                }
                Effect::Died { collection, address, deleted } => {
                    for span in address.spans() {
                        let Some(segment) = self.segment_at(span.position) else { continue };
                        match segment.live.get_mut(&collection) {
                            Some(live) if *live > span.len.into() => *live -= u64::from(span.len),
                            _ => _ = segment.live.remove(&collection),
                        }
                        if deleted {
                            segment.needed_until = end;
                        }
                    }
                }
                Effect::Dropped(collection) => {
                    self.segments.iter_mut().for_each(|segment| _ = segment.live.remove(&collection));
                }
            }
        }
    }

    /// The sealed segments of which nothing is needed, if no feed is to read before `floor`.
    pub fn spent(&self, floor: Position) -> impl Iterator<Item = &SegmentUsage> {
        let sealed = &self.segments[..self.segments.len().saturating_sub(1)];
        sealed.iter().filter(move |segment| segment.live.is_empty() && segment.needed_until <= floor)
    }
}
