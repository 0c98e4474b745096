//! Results, one at a time.

use std::fmt;
use std::marker::PhantomData;

use bson::RawDocument;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::encoding::decode;
use crate::operation::Stream;

/// The results of a `find` or an `aggregate`, read as they are asked for.
///
/// It sees the database as it was when the operation began, whatever is written or expires later. It holds on to
/// that snapshot's disk space until it ends or is dropped.
///
/// ```
/// # ebbdb::example!(client, orders);
/// for order in orders.find(doc! { "status": "pending" }).run()? {
///     assert!(order?.get_i32("total")? >= 20);
/// }
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[must_use]
pub struct Cursor<T> {
    stream: Stream,
    item: PhantomData<fn() -> T>,
}

impl<T> Cursor<T> {
    pub(crate) fn new(stream: Stream) -> Self {
        Self { stream, item: PhantomData }
    }

    /// Moves to the next document, if there is one. With [`current`](Self::current), this reads without decoding or
    /// allocating.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let (mut cursor, mut total) = (orders.find(doc! {}).run()?, 0);
    /// while cursor.advance()? {
    ///     total += cursor.current().get_i32("total")?;
    /// }
    /// assert_eq!(total, 60);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        self.stream.advance()
    }

    /// The document that [`advance`](Self::advance) moved to. Before the first and after the last, an empty one.
    #[inline]
    pub fn current(&self) -> &RawDocument {
        self.stream.current()
    }

    /// The same cursor, yielding another type.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// #[derive(serde::Deserialize)]
    /// struct Count {
    ///     orders: u32,
    /// }
    /// let mut counts = orders.aggregate([doc! { "$count": "orders" }]).run()?.with_type::<Count>();
    /// assert_eq!(counts.next().unwrap()?.orders, 3);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn with_type<U>(self) -> Cursor<U> {
        Cursor::new(self.stream)
    }
}

impl<T: DeserializeOwned + 'static> Cursor<T> {
    /// Decodes the [`current`](Self::current) document.
    pub fn deserialize_current(&self) -> Result<T> {
        decode(self.current().as_bytes().into())
    }
}

/// After a document that can't be decoded as `T`, it goes on. After any other error, it ends.
impl<T: DeserializeOwned + 'static> Iterator for Cursor<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.advance().and_then(|advanced| advanced.then(|| self.deserialize_current()).transpose()).transpose()
    }
}

impl<T> fmt::Debug for Cursor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").finish_non_exhaustive()
    }
}
