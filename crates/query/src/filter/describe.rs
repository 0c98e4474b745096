//! Writes a tree back as a filter document, for `explain` and for comparing filters.

use std::collections::HashSet;

use bson::RawDocumentBuf;

use super::{Comparison, Condition, Subject, Test};
use crate::{Builder, Kind, Value, ValueBuf, key};

impl Condition {
    /// A filter that means the same.
    pub fn describe(&self) -> RawDocumentBuf {
        let mut out = Builder::new();
        self.write(&mut out);
        out.finish()
    }

    /// Bytes that are the same for filters that differ only in their order and in the kinds of their numbers.
    pub(crate) fn fingerprint(&self) -> Vec<u8> {
        match self {
            Self::And(children) | Self::Or(children) => {
                let mut parts: Vec<_> = children.iter().map(Self::fingerprint).collect();
                parts.sort();
                [vec![if matches!(self, Self::And(_)) { b'&' } else { b'|' }], parts.concat(), vec![0]].concat()
            }
            _ => key::of(Value::document(&self.describe())),
        }
    }

    fn write(&self, out: &mut Builder) {
        match self {
            Self::And(all) if have_distinct_paths(all) => all.iter().for_each(|child| child.write(out)),
            Self::Or(branches) if branches.is_empty() => _ = out.put("$alwaysFalse", 1),
            Self::And(all) => write_list(out, "$and", all),
            Self::Or(branches) => write_list(out, "$or", branches),
            Self::Expression(expression) => _ = out.append("$expr", expression.1.as_value()),
            Self::Field(path, Test::Compare(Comparison::Eq, value))
                if !matches!(value.as_value().kind(), Kind::Document | Kind::Regex) =>
            {
                out.append(path.as_bytes(), value.as_value());
            }
            Self::Field(path, _) => _ = self.write_operators(out.open(path.as_bytes(), Kind::Document)).close(),
            Self::Not(inner) => match &**inner {
                Self::Field(path, _) => _ = self.write_operators(out.open(path.as_bytes(), Kind::Document)).close(),
                other => write_list(out, "$nor", std::slice::from_ref(other)),
            },
        }
    }

    /// Writes a condition on one value, without its path.
    fn write_operators<'a>(&self, out: &'a mut Builder) -> &'a mut Builder {
        match self {
            Self::And(all) => all.iter().fold(out, |out, child| child.write_operators(out)),
            Self::Not(inner) => inner.write_operators(out.open("$not", Kind::Document)).close(),
            Self::Field(_, test) => test.write(out),
            // Among operators, only an empty `$all` gives anything else.
            Self::Or(_) | Self::Expression(_) => out.open("$all", Kind::Array).close(),
        }
    }
}

fn have_distinct_paths(conditions: &[Condition]) -> bool {
    let mut seen = HashSet::new();
    conditions.iter().all(|condition| matches!(condition, Condition::Field(path, _) if seen.insert(path)))
}

fn write_list(out: &mut Builder, name: &str, children: &[Condition]) {
    out.open(name, Kind::Array);
    for child in children {
        child.write(out.open_element(Kind::Document));
        out.close();
    }
    out.close();
}

fn write_array<'a>(
    out: &'a mut Builder,
    name: &str,
    items: impl IntoIterator<Item: Into<ValueBuf>>,
) -> &'a mut Builder {
    items.into_iter().fold(out.open(name, Kind::Array), |out, item| out.push(item.into().as_value())).close()
}

impl Test {
    fn write<'a>(&self, out: &'a mut Builder) -> &'a mut Builder {
        match self {
            Self::Compare(comparison, value) => out.append(format!("${comparison:?}").to_lowercase(), value.as_value()),
            Self::In(members) => {
                let patterns = members.patterns.iter().map(|pattern| pattern.as_value());
                write_array(out, "$in", members.values.iter().map(ValueBuf::as_value).chain(patterns))
            }
            Self::Exists => out.put("$exists", true),
            Self::Type(kinds) => {
                let implied = |kind: Kind| kind == Kind::Symbol && kinds.has(Kind::String);
                let all_numbers = kinds.has_rank_of(Kind::Int32);
                let name = |kind: Kind| if all_numbers && kind.is_number() { "number" } else { kind.name() };
                let mut names: Vec<_> = kinds.iter().filter(|&kind| !implied(kind)).map(name).collect();
                names.dedup();
                if let [name] = names[..] { out.put("$type", name) } else { write_array(out, "$type", names) }
            }
            Self::Modulo { divisor, remainder } => write_array(out, "$mod", [*divisor, *remainder]),
            Self::Regex(pattern) => out.append("$regex", pattern.as_value()),
            Self::Bits(bits) => {
                let name = ["$bits", if bits.all { "All" } else { "Any" }, if bits.set { "Set" } else { "Clear" }];
                write_array(out, &name.concat(), bits.positions.iter().map(|&position| position as i32))
            }
            Self::Size(size) => out.put("$size", *size as i32),
            Self::SomeElement(filter) => {
                out.open("$elemMatch", Kind::Document);
                match filter.subject {
                    Subject::Value => _ = filter.condition.write_operators(out),
                    _ => filter.condition.write(out),
                }
                out.close()
            }
        }
    }
}
