//! MongoDB's commands, in the few forms that scenarios use.

use bson::{Bson, Document, doc};

pub fn find(collection: &str, filter: Document, options: Document) -> Document {
    let mut command = doc! { "find": collection, "filter": filter };
    command.extend(options);
    command
}

pub fn find_one(collection: &str, filter: Document) -> Document {
    find(collection, filter, doc! { "limit": 1, "singleBatch": true })
}

pub fn count(collection: &str, filter: Document) -> Document {
    doc! { "count": collection, "query": filter }
}

pub fn distinct(collection: &str, key: &str, filter: Document) -> Document {
    doc! { "distinct": collection, "key": key, "query": filter }
}

pub fn aggregate(collection: &str, stages: impl IntoIterator<Item = Document>) -> Document {
    doc! { "aggregate": collection, "pipeline": array(stages), "cursor": {} }
}

pub fn insert(collection: &str, documents: impl IntoIterator<Item = Document>) -> Document {
    doc! { "insert": collection, "documents": array(documents) }
}

/// Inserts that hold `count` documents between them.
pub fn inserts(
    collection: &str,
    count: i32,
    each: i32,
    make: impl Fn(i32) -> Document,
) -> impl Iterator<Item = Document> {
    (0..count).step_by(each as usize).map(move |first| insert(collection, (first..count.min(first + each)).map(&make)))
}

pub fn updates(collection: &str, statements: impl IntoIterator<Item = Document>) -> Document {
    doc! { "update": collection, "updates": array(statements) }
}

pub fn update_one(collection: &str, filter: Document, update: Document) -> Document {
    updates(collection, [doc! { "q": filter, "u": update }])
}

pub fn update_many(collection: &str, filter: Document, update: Document) -> Document {
    updates(collection, [doc! { "q": filter, "u": update, "multi": true }])
}

/// A `limit` of 0 deletes every match.
pub fn delete(collection: &str, filter: Document, limit: i32) -> Document {
    doc! { "delete": collection, "deletes": [{ "q": filter, "limit": limit }] }
}

/// Each index is named after its position.
pub fn create_indexes(collection: &str, indexes: impl IntoIterator<Item = Document>) -> Document {
    let named = indexes.into_iter().enumerate().map(|(position, mut index)| {
        index.insert("name", format!("index{position}"));
        index
    });
    doc! { "createIndexes": collection, "indexes": array(named) }
}

pub fn array(items: impl IntoIterator<Item: Into<Bson>>) -> Bson {
    Bson::Array(items.into_iter().map(Into::into).collect())
}

pub fn is_write(command: &Document) -> bool {
    let writes = ["insert", "update", "delete", "findAndModify", "create", "drop", "createIndexes", "dropIndexes"];
    writes.iter().any(|name| command.contains_key(name))
}
