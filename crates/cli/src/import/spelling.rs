//! Field names that differ only in letter case from those that an index reads, and so would miss it.

use ebbdb_query::{IndexSpec, Value};

/// Whether two names are equal but for letter case.
pub fn is_alike(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// The names for a table's columns: spelled as the indexes have them, unless another column already is.
pub fn as_indexed(columns: &[String], indexes: &[IndexSpec]) -> Vec<String> {
    let mut paths = vec!["_id"];
    for index in indexes {
        add_paths(Value::document(index.key_pattern()), &mut paths);
        if let Some(filter) = ebbdb_query::field(index.document(), "partialFilterExpression") {
            add_paths(filter, &mut paths);
        }
    }
    let indexed: Vec<_> = paths.into_iter().flat_map(prefixes).collect();
    let is_free = |prefix: &str| !columns.iter().flat_map(|column| prefixes(column)).any(|taken| taken == prefix);
    let respell = |column: &String| {
        let better = prefixes(column).rev().take_while(|prefix| !indexed.contains(prefix)).find_map(|prefix| {
            let wanted = indexed.iter().find(|wanted| is_alike(wanted, prefix) && is_free(wanted))?;
            Some(format!("{wanted}{}", &column[prefix.len()..]))
        });
        better.unwrap_or_else(|| column.clone())
    };
    columns.iter().map(respell).collect()
}

/// `a`, `a.b` and `a.b.c`.
fn prefixes(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('.').map(|(dot, _)| &path[..dot]).chain([path])
}

fn add_paths<'a>(filter: Value<'a>, paths: &mut Vec<&'a str>) {
    for (name, value) in filter.fields().named() {
        match name {
            "$and" | "$or" => value.fields().for_each(|(_, clause)| add_paths(clause, paths)),
            _ => paths.push(name),
        }
    }
}

/// How `value` spells `path`, if it has it in any letter case. As in a query, arrays are looked into.
pub fn find(value: Value, path: &str) -> Option<String> {
    if value.is_array() {
        return value.fields().find_map(|(_, item)| find(item, path));
    }
    let (first, rest) = path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
    let mut alike = value.is_document().then(|| value.fields())?.named().filter(|(name, _)| is_alike(name, first));
    alike.find_map(|(name, inner)| match rest {
        Some(rest) => Some(format!("{name}.{}", find(inner, rest)?)),
        None => Some(name.into()),
    })
}
