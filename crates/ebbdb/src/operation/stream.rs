//! Documents one at a time, from any kind of read.

use std::time::Instant;

use bson::{RawDocument, RawDocumentBuf};
use ebbdb_query::{Projection, TimeLimit, Value};

use super::as_document;
use crate::Result;
use crate::aggregate::Output;
use crate::plan::Rows;

/// The results of a read. At their end, or at an error, it lets go of its snapshot.
pub(crate) struct Stream {
    source: Source,
    /// The current document, unless the source lends its own.
    buffer: Vec<u8>,
    deadline: Option<Instant>,
}

pub(super) enum Source {
    One(Option<Vec<u8>>),
    Listed(std::vec::IntoIter<RawDocumentBuf>),
    Rows(Box<Rows>),
    Projected(Box<(Rows, Projection)>),
    Pipeline(Box<Output>),
}

impl Stream {
    pub(super) fn new(source: Source, deadline: Option<Instant>) -> Self {
        Self { source, buffer: Vec::new(), deadline }
    }

    pub fn listed(documents: Vec<RawDocumentBuf>) -> Self {
        Self::new(Source::Listed(documents.into_iter()), None)
    }

    /// The memory of a listing, which is all there from the start.
    pub fn listed_bytes(&self) -> usize {
        match &self.source {
            Source::Listed(documents) => documents.as_slice().iter().map(|document| document.as_bytes().len()).sum(),
            _ => 0,
        }
    }

    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        let _limit = TimeLimit::until(self.deadline);
        let advanced = self.source.advance(&mut self.buffer);
        if !matches!(advanced, Ok(true)) {
            *self = Self::new(Source::One(None), None);
        }
        advanced
    }

    /// The document that `advance` reached, or an empty one.
    #[inline]
    pub fn current(&self) -> &RawDocument {
        match &self.source {
            Source::Rows(rows) => rows.document(),
            _ if self.buffer.is_empty() => as_document(Value::EMPTY_DOCUMENT.bytes()),
            _ => as_document(&self.buffer),
        }
    }

    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.deadline = deadline;
        match &mut self.source {
            Source::One(_) | Source::Listed(_) => {}
            Source::Rows(rows) => rows.set_deadline(deadline),
            Source::Projected(projected) => projected.0.set_deadline(deadline),
            Source::Pipeline(output) => output.set_deadline(deadline),
        }
    }
}

impl Source {
    #[inline]
    fn advance(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        let next = match self {
            Self::One(document) => document.take(),
            Self::Listed(documents) => documents.next().map(RawDocumentBuf::into_bytes),
            Self::Rows(rows) => return rows.advance(),
            Self::Pipeline(output) => return output.next(buffer),
            Self::Projected(projected) => {
                let (rows, projection) = &mut **projected;
                let advanced = rows.advance()?;
                if advanced {
                    projection.apply(rows.document(), buffer)?;
                }
                return Ok(advanced);
            }
        };
        Ok(next.map(|document| *buffer = document).is_some())
    }
}
