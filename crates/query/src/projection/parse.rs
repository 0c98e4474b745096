//! From the specification of a projection to its tree of rules.

use bson::RawDocument;

use super::{Level, Mode, Positional, Projection, Rule, Shape};
use crate::{ElementFilter, Expression, Filter, Kind, Result, Scope, Value, fail, field_path};

impl Projection {
    /// Parses the projection of a `find` with this `filter`. An empty one keeps everything.
    pub fn parse(spec: &RawDocument, filter: &Filter, scope: &Scope) -> Result<Self> {
        Parser::new(Dialect::Find(filter), scope).parse(spec.into())
    }

    /// Parses the pipeline stage `{name: spec}`, if it is one that reshapes each document.
    pub fn parse_stage(name: &str, spec: Value, scope: &Scope) -> Result<Option<Self>> {
        let projection = match name {
            "$project" | "$set" | "$addFields" if !spec.is_document() => {
                fail!(Location(15969), "{name} takes a document, not {}", spec.kind())
            }
            "$project" if spec == Value::EMPTY_DOCUMENT => fail!(Location(51272), "$project needs at least one field"),
            "$project" => Parser::new(Dialect::Project, scope).parse(spec),
            "$set" | "$addFields" => Parser::new(Dialect::Set, scope).parse(spec),
            "$unset" => unset(spec),
            "$replaceWith" => Expression::parse(spec, scope).map(Shape::Replace).map(Self),
            "$replaceRoot" => match spec.get("newRoot") {
                Some(root) if spec.fields().count() == 1 => return Self::parse_stage("$replaceWith", root, scope),
                _ => fail!(IDLFailedToParse, "$replaceRoot takes a document whose one field is newRoot"),
            },
            _ => return Ok(None),
        };
        projection.map(Some)
    }
}

fn unset(spec: Value) -> Result<Projection> {
    let paths = if spec.is_array() {
        spec.elements().map(Value::as_str).collect()
    } else {
        spec.as_str().map(|path| vec![path])
    };
    let Some(paths) = paths.filter(|paths: &Vec<_>| !paths.is_empty()) else {
        fail!(Location(31002), "$unset takes a path or an array of paths");
    };
    let mut top = Level::default();
    paths.into_iter().try_for_each(|path| top.insert(path, Rule::Except))?;
    Ok(Projection(Shape::Fields { mode: Mode::Keep, top, positional: None }))
}

impl Level {
    fn insert(&mut self, path: &str, rule: Rule) -> Result<()> {
        field_path(path)?;
        let computes = matches!(rule, Rule::Compute(_) | Rule::FirstMatch(_));
        let (parents, name) = path.rsplit_once('.').unwrap_or(("", path));
        let mut level = Some(self);
        for parent in parents.split_terminator('.') {
            level = level.and_then(|level| {
                level.computes |= computes;
                match level.rules.entry(parent.as_bytes().into()).or_insert_with(|| Rule::Nested(Level::default())) {
                    Rule::Nested(inner) => Some(inner),
                    _ => None,
                }
            });
        }
        match level {
            Some(level) if !level.rules.contains_key(name.as_bytes()) => {
                level.computes |= computes;
                level.rules.insert(name.as_bytes().into(), rule);
                Ok(())
            }
            _ => fail!(Location(31250), "the path {path:?} collides with another of the projection"),
        }
    }
}

#[derive(Clone, Copy)]
enum Dialect<'a> {
    /// Has `$slice`, `$elemMatch` and `.$` too.
    Find(&'a Filter),
    Project,
    /// Every value is an expression, also a number or a boolean.
    Set,
}

struct Parser<'a> {
    dialect: Dialect<'a>,
    scope: &'a Scope,
    top: Level,
    /// Settled by the first field that is included, excluded or computed.
    mode: Option<Mode>,
    /// `_id` may be included or excluded whatever the mode, so it waits until the end.
    keeps_id: Option<bool>,
    positional: Option<Positional>,
    matches_elements: bool,
    slices: bool,
}

impl<'a> Parser<'a> {
    fn new(dialect: Dialect<'a>, scope: &'a Scope) -> Self {
        let mode = matches!(dialect, Dialect::Set).then_some(Mode::Keep);
        Self {
            dialect,
            scope,
            top: Level::default(),
            mode,
            keeps_id: None,
            positional: None,
            matches_elements: false,
            slices: false,
        }
    }

    fn parse(mut self, spec: Value) -> Result<Projection> {
        spec.fields().named().try_for_each(|(path, value)| self.field(path, value))?;
        if self.positional.is_some() && self.matches_elements {
            fail!(Location(31255), "a projection can't have both $elemMatch and the positional operator");
        }
        let by_default =
            if self.keeps_id == Some(true) || self.matches_elements && !self.slices { Mode::Drop } else { Mode::Keep };
        let mode = self.mode.unwrap_or(by_default);
        let names_id = self.top.rules.contains_key(b"_id".as_slice());
        if names_id && self.keeps_id.is_some() || !names_id && self.keeps_id.unwrap_or(true) == (mode == Mode::Drop) {
            self.top.insert("_id", Rule::Except)?;
        }
        Ok(Projection(Shape::Fields { mode, top: self.top, positional: self.positional }))
    }

    fn settle(&mut self, mode: Mode, path: &str) -> Result<()> {
        match *self.mode.get_or_insert(mode) {
            settled if settled == mode => Ok(()),
            Mode::Drop => fail!(Location(31254), "can't exclude {path:?} in a projection that includes fields"),
            Mode::Keep => {
                fail!(Location(31253), "can't include or compute {path:?} in a projection that excludes fields")
            }
        }
    }

    fn field(&mut self, path: &str, value: Value) -> Result<()> {
        let is_flag = value.is_number() || value.kind() == Kind::Bool;
        let is_nested = value.is_document() && value.fields().next().is_some_and(|(name, _)| !name.starts_with(b"$"));
        let rule = match self.dialect {
            _ if is_nested => return self.subfields(path, value),
            Dialect::Set => Rule::Compute(Expression::parse(value, self.scope)?),
            _ if value == Value::EMPTY_DOCUMENT => fail!(Location(51270), "the projection of {path:?} is empty"),
            Dialect::Find(filter) if let Some(path) = path.strip_suffix(".$") => {
                if !is_flag || !value.is_truthy() || self.positional.is_some() {
                    fail!(Location(31395), "a projection may have one positional operator, and only to include");
                }
                self.positional = Some(Positional { path: path.to_owned(), filter: filter.clone() });
                return self.field(path, value);
            }
            Dialect::Find(_) if let Some(rule) = array_operator(path, value)? => {
                self.matches_elements |= matches!(rule, Rule::FirstMatch(_));
                self.slices |= matches!(rule, Rule::Slice { .. });
                rule
            }
            _ if is_flag && path == "_id" => {
                self.keeps_id = Some(value.is_truthy());
                return Ok(());
            }
            _ if is_flag => {
                self.settle(if value.is_truthy() { Mode::Drop } else { Mode::Keep }, path)?;
                Rule::Except
            }
            _ => {
                self.settle(Mode::Drop, path)?;
                Rule::Compute(Expression::parse(value, self.scope)?)
            }
        };
        self.top.insert(path, rule)
    }

    fn subfields(&mut self, path: &str, fields: Value) -> Result<()> {
        field_path(path)?;
        fields.fields().named().try_for_each(|(name, value)| {
            if name.contains('.') && matches!(self.dialect, Dialect::Set) {
                fail!(Location(40183), "the name {name:?} below {path:?} can't hold a dot");
            }
            self.field(&format!("{path}.{name}"), value)
        })
    }
}

/// `$elemMatch`, or a `$slice` of plain numbers. Any other `$slice` is the expression of that name.
fn array_operator(path: &str, spec: Value) -> Result<Option<Rule>> {
    if spec.fields().count() != 1 {
        return Ok(None);
    }
    if let Some(condition) = spec.get("$elemMatch") {
        if path.contains('.') || !condition.is_document() {
            fail!(Location(31275), "$elemMatch in a projection takes a document, and a field that is not nested");
        }
        return Ok(Some(Rule::FirstMatch(ElementFilter::for_elem_match(condition)?)));
    }
    let Some(slice) = spec.get("$slice") else { return Ok(None) };
    let whole = |number: Value| number.to_f64().map(|number| i64::from(number as i32));
    Ok(match slice.elements().map(whole).collect::<Vec<_>>()[..] {
        [Some(first), Some(count @ 1..)] if slice.is_array() => Some(Rule::Slice { first, count: Some(count) }),
        _ => whole(slice).map(|first| Rule::Slice { first, count: None }),
    })
}
