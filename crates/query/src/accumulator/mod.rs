//! `$group`: its specification, and a table of groups in memory.

mod state;
mod table;

use std::cmp::Ordering;

use bson::RawDocument;

use self::state::State;
pub(crate) use self::state::{FieldMap, Reducer};
pub use self::table::Groups;
use crate::{Builder, Expression, Kind, Path, Result, Scope, SortSpec, Value, ValueBuf, fail, field_path, fields, key};

/// A parsed `$group`.
#[derive(Debug)]
pub struct Grouping {
    id: Expression,
    accumulators: Vec<Accumulator>,
}

#[derive(Debug)]
struct Accumulator {
    name: String,
    reducer: Reducer,
    input: Expression,
    ranking: Option<RankedBy>,
}

#[derive(Debug)]
enum RankedBy {
    Arrival,
    Value { descending: bool },
    Sort(SortSpec),
}

impl Grouping {
    /// Parses the argument of `$group`.
    pub fn parse(spec: &RawDocument, scope: &Scope) -> Result<Self> {
        let (mut id, mut accumulators) = (None, Vec::new());
        for (name, value) in fields(spec).named() {
            match name {
                "_id" => id = Some(parse_id(value, scope)?),
                _ => accumulators.push(Accumulator::parse(name, value, scope)?),
            }
        }
        let Some(id) = id else { fail!(Location(15955), "$group needs an _id") };
        Ok(Self { id, accumulators })
    }

    /// Whether all that it does is count its input, as one group.
    pub fn only_counts(&self) -> bool {
        let adds_one = |accumulator: &Accumulator| {
            accumulator.reducer == Reducer::Sum
                && accumulator.input.constant().is_some_and(|term| term.or_null().as_i32() == Some(1))
        };
        self.id.constant().is_some() && self.accumulators.iter().all(adds_one)
    }

    /// The path that it groups by, if it reads only the first document of each group.
    pub fn takes_first_by(&self) -> Option<&Path> {
        self.id.path().filter(|_| self.accumulators.iter().all(|accumulator| accumulator.reducer == Reducer::First))
    }

    /// The path that it groups by, if it reads nothing else of a document.
    pub fn reads_only(&self) -> Option<&Path> {
        let is_constant = |one: &Accumulator| one.input.constant().is_some() && one.ranking.is_none();
        self.id.path().filter(|_| self.accumulators.iter().all(is_constant))
    }

    /// The one group that `count` documents form, if it [only counts](Self::only_counts).
    pub fn counted(&self, count: u64) -> bson::RawDocumentBuf {
        let mut group = Builder::new();
        group.append("_id", self.id.constant().map_or(Value::NULL, |id| id.or_null()));
        for accumulator in &self.accumulators {
            group.put(&accumulator.name, crate::number::Number::integer(count.into(), false));
        }
        group.finish()
    }
}

fn parse_id(spec: Value, scope: &Scope) -> Result<Expression> {
    let mut parts = spec.fields().filter(|(name, _)| spec.is_document() && !name.starts_with(b"$"));
    if parts.clone().any(|(_, part)| part.is_number() || part.kind() == Kind::Bool) {
        fail!(Location(17390), "the _id of $group can't include fields as a projection does; write \"$field\"");
    }
    match parts.next() {
        // MongoDB groups by a lone part as if it stood alone, so that a missing one counts as null.
        Some((name, part)) if spec.fields().count() == 1 => {
            let mut id = Builder::new();
            id.open(name, Kind::Document).open("$ifNull", Kind::Array).push(part).push(Value::NULL);
            Expression::parse(Value::document(&id.finish()), scope)
        }
        _ => Expression::parse(spec, scope),
    }
}

impl Accumulator {
    fn parse(name: &str, spec: Value, scope: &Scope) -> Result<Self> {
        let mut operators = spec.fields().named();
        let (Some((operator, argument)), None, true) = (operators.next(), operators.next(), spec.is_document()) else {
            fail!(Location(40234), "the field {name:?} of $group must hold one accumulator, such as {{$sum: 1}}");
        };
        if field_path(name)?.is_dotted() {
            fail!(Location(40235), "the field {name:?} of $group can't hold a dot");
        }
        if argument.is_array() {
            fail!(Location(40237), "the accumulator {operator} takes one argument, not an array");
        }
        let one = ValueBuf::from(1);
        let (reducer, input) = match operator {
            "$count" if argument == Value::EMPTY_DOCUMENT => (Reducer::Sum, one.as_value()),
            "$count" => fail!(TypeMismatch, "the accumulator $count takes no arguments: write {{$count: {{}}}}"),
            "$sum" => (Reducer::Sum, argument),
            "$avg" => (Reducer::Mean, argument),
            "$stdDevPop" => (Reducer::Deviation { sample: false }, argument),
            "$stdDevSamp" => (Reducer::Deviation { sample: true }, argument),
            "$min" => (Reducer::Extreme(Ordering::Less), argument),
            "$max" => (Reducer::Extreme(Ordering::Greater), argument),
            "$first" => (Reducer::First, argument),
            "$last" => (Reducer::Last, argument),
            "$push" => (Reducer::Push, argument),
            "$concatArrays" => (Reducer::Concatenate, argument),
            "$addToSet" => (Reducer::AddToSet, argument),
            "$setUnion" => (Reducer::Union, argument),
            "$mergeObjects" => (Reducer::MergeObjects, argument),
            _ => return Self::parse_ranked(name, operator, argument, scope),
        };
        Ok(Self { name: name.to_owned(), reducer, input: Expression::parse(input, scope)?, ranking: None })
    }

    fn parse_ranked(name: &str, operator: &str, spec: Value, scope: &Scope) -> Result<Self> {
        let names: &[&str] = match operator {
            "$firstN" | "$lastN" | "$minN" | "$maxN" => &["input", "n"],
            "$topN" | "$bottomN" => &["output", "sortBy", "n"],
            "$top" | "$bottom" => &["output", "sortBy"],
            _ => fail!(Location(15952), "the accumulator {operator} is unknown or not supported"),
        };
        let parts: Vec<_> = names.iter().filter_map(|name| spec.get(name)).collect();
        if parts.len() != names.len() || spec.fields().count() != names.len() {
            fail!(FailedToParse, "the accumulator {operator} takes a document of {}", names.join(", "));
        }
        let n = spec.get("n").map(|n| Expression::parse(n, scope)).transpose()?;
        let Some(count @ 1..) = n.as_ref().map_or(Some(1), |n| n.constant()?.or_null().to_exact_i64()) else {
            fail!(BadValue, "the n of {operator} must be a positive whole number that is the same for every group");
        };
        let ranking = match operator {
            "$firstN" | "$lastN" => RankedBy::Arrival,
            "$minN" | "$maxN" => RankedBy::Value { descending: operator == "$maxN" },
            _ => match parts[1].as_document().map(SortSpec::parse).transpose()? {
                Some(sort) if !sort.fields().is_empty() => RankedBy::Sort(sort),
                _ => fail!(BadValue, "the sortBy of {operator} must be a document of at least one field"),
            },
        };
        let last = matches!(operator, "$lastN" | "$bottom" | "$bottomN");
        let reducer = Reducer::Ranked { n: count as usize, last, single: n.is_none() };
        Ok(Self { name: name.to_owned(), reducer, input: Expression::parse(parts[0], scope)?, ranking: Some(ranking) })
    }

    #[inline]
    fn add(&self, state: &mut State, document: &RawDocument) -> Result<()> {
        let input = self.input.evaluate(document)?;
        let mut rank = Vec::new();
        match &self.ranking {
            None => return self.reducer.add(state, input.get()),
            Some(RankedBy::Arrival) => {}
            Some(RankedBy::Value { .. }) if input.or_null().is_nullish() => return Ok(()),
            Some(RankedBy::Value { descending }) => {
                key::push(&mut rank, input.or_null());
                if *descending {
                    key::invert(&mut rank);
                }
            }
            Some(RankedBy::Sort(sort)) => sort.push_key(document, &mut rank)?,
        }
        self.reducer.rank(state, rank, input.or_null())
    }
}
