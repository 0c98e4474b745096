//! From the BSON of an expression to its tree.

use super::call::{Function, Shape};
use super::evaluate::{Bindings, Node, Variable, follow};
use super::{Datum, Scope, arithmetic, arrays, convert, date_text, dates, logic, objects, patterns, strings};
use crate::{Kind, Path, Result, Value, fail};

const FAMILIES: [&[Function]; 9] = [
    logic::FUNCTIONS,
    arithmetic::FUNCTIONS,
    arrays::FUNCTIONS,
    strings::FUNCTIONS,
    objects::FUNCTIONS,
    dates::FUNCTIONS,
    date_text::FUNCTIONS,
    convert::FUNCTIONS,
    patterns::FUNCTIONS,
];

/// Checks a path as pipelines and projections write it: no part is empty or starts with `$`, except in a DBRef.
pub fn field_path(text: &str) -> Result<Path> {
    if text.contains('\0') {
        fail!(Location(16411), "the field path {text:?} holds a zero byte");
    }
    for part in text.split('.') {
        if part.is_empty() {
            fail!(Location(15998), "the field path {text:?} has an empty part");
        }
        if part.starts_with('$') && !matches!(part, "$ref" | "$id" | "$db") {
            fail!(Location(16410), "a part of the field path {text:?} starts with $; use $getField or $setField");
        }
    }
    Path::new(text)
}

pub(super) fn check_variable_name(name: &str) -> Result<()> {
    let starts_well = name.starts_with(|first: char| first.is_ascii_lowercase() || !first.is_ascii());
    if !(starts_well || name == "CURRENT") || name.contains(|c: char| c.is_ascii() && !c.is_alphanumeric() && c != '_')
    {
        fail!(
            FailedToParse,
            "{name:?} is not a variable name: start with a lowercase letter, then use letters, digits and _"
        );
    }
    Ok(())
}

/// The fields of `spec` that are called `names`, of which the first `required` must be there and no others may.
fn named<'a>(operator: &str, spec: Value<'a>, names: &[&str], required: usize) -> Result<Vec<Option<Value<'a>>>> {
    if !spec.is_document() {
        fail!(FailedToParse, "{operator} takes a document, not {}", spec.kind());
    }
    if let Some((unknown, _)) = spec.fields().named().find(|(name, _)| !names.contains(name)) {
        fail!(FailedToParse, "{operator} does not support the argument {unknown:?}; it takes {}", names.join(", "));
    }
    if let Some(absent) = names[..required].iter().find(|name| spec.get(name).is_none()) {
        fail!(FailedToParse, "{operator} needs the argument {absent:?}");
    }
    Ok(names.iter().map(|name| spec.get(name)).collect())
}

pub(super) struct Parser<'a> {
    scope: &'a Scope,
    /// The names that each enclosing `$let`, `$map`, `$filter` or `$reduce` binds, outermost first.
    frames: Vec<Vec<&'a str>>,
}

impl<'a> Parser<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self { scope, frames: Vec::new() }
    }

    pub fn parse(&mut self, spec: Value<'a>) -> Result<Node> {
        let node = match spec.kind() {
            Kind::String if let Some(path) = spec.as_str().and_then(|text| text.strip_prefix('$')) => self.path(path),
            Kind::Array => self.listed("an array", spec, 0, usize::MAX).map(Node::Array),
            Kind::Document => self.document(spec),
            _ => Ok(Node::Constant(spec.into())),
        };
        node.map(fold)
    }

    fn path(&self, text: &str) -> Result<Node> {
        let (name, path) = match text.strip_prefix('$') {
            Some(text) => text.split_once('.').map_or((text, None), |(name, path)| (name, Some(path))),
            None => ("CURRENT", Some(text)),
        };
        let path = path.map(field_path).transpose()?;
        let local = self.frames.iter().rev().enumerate().find_map(|(hops, frame)| {
            frame.iter().rposition(|bound| *bound == name).map(|slot| Variable::Local { hops, slot })
        });
        Ok(match (local, name) {
            (Some(local), _) => Node::Variable(local, path),
            (_, "ROOT" | "CURRENT") => Node::Variable(Variable::Root, path),
            _ if let Some(value) = self.scope.variable(name) => Node::Constant(match path {
                Some(path) => follow(value.or_null(), path.as_str()).into_owned(),
                None => value,
            }),
            _ if name.is_empty() => fail!(FailedToParse, "$$ must be followed by the name of a variable"),
            _ => fail!(Location(17276), "the variable $${name} is not defined"),
        })
    }

    fn document(&mut self, spec: Value<'a>) -> Result<Node> {
        let mut fields = Vec::new();
        for (name, value) in spec.fields().named() {
            if name.starts_with('$') && spec.fields().count() == 1 {
                return self.operator(name, value);
            }
            if name.starts_with('$') && fields.is_empty() {
                fail!(Location(15983), "the operator {name} must be the only field of its document");
            }
            if field_path(name)?.is_dotted() {
                fail!(Location(16412), "the field name {name:?} in an expression holds a dot; use $setField");
            }
            fields.push((name.to_owned(), self.parse(value)?));
        }
        Ok(Node::Document(fields))
    }

    /// Arguments in an array. A single one may stand alone.
    fn listed(&mut self, operator: &str, spec: Value<'a>, least: usize, most: usize) -> Result<Vec<Node>> {
        let mut arguments = Vec::new();
        for argument in
            spec.is_array().then(|| spec.elements()).into_iter().flatten().chain((!spec.is_array()).then_some(spec))
        {
            arguments.push(self.parse(argument)?);
        }
        check_count(operator, arguments.len(), least, most)?;
        Ok(arguments)
    }

    /// An argument that is `null` if it was left out.
    fn boxed(&mut self, spec: Option<Value<'a>>) -> Result<Box<Node>> {
        self.parse(spec.unwrap_or(Value::NULL)).map(Box::new)
    }

    fn body(&mut self, variables: Vec<&'a str>, spec: Option<Value<'a>>) -> Result<Box<Node>> {
        variables.iter().try_for_each(|name| check_variable_name(name))?;
        self.frames.push(variables);
        let body = self.boxed(spec);
        self.frames.pop();
        body
    }

    fn operator(&mut self, name: &str, spec: Value<'a>) -> Result<Node> {
        match name {
            "$literal" | "$const" => Ok(Node::Constant(spec.into())),
            "$and" => self.listed(name, spec, 0, usize::MAX).map(Node::And),
            "$or" => self.listed(name, spec, 0, usize::MAX).map(Node::Or),
            "$ifNull" => self.listed(name, spec, 2, usize::MAX).map(Node::IfNull),
            "$cond" => self.condition(spec),
            "$switch" => self.switch(spec),
            "$let" => self.binding(spec),
            "$map" | "$filter" | "$reduce" => self.iteration(name, spec),
            _ => self.call(name, spec),
        }
    }

    fn condition(&mut self, spec: Value<'a>) -> Result<Node> {
        let parts = if spec.is_document() {
            named("$cond", spec, &["if", "then", "else"], 3)?
        } else {
            spec.elements().map(Some).collect()
        };
        check_count("$cond", parts.len(), 3, 3)?;
        let branch = (*self.boxed(parts[0])?, *self.boxed(parts[1])?);
        Ok(Node::Switch { branches: vec![branch], default: Some(self.boxed(parts[2])?) })
    }

    fn switch(&mut self, spec: Value<'a>) -> Result<Node> {
        let parts = named("$switch", spec, &["branches", "default"], 1)?;
        let mut branches = Vec::new();
        for branch in parts[0].into_iter().filter(|list| list.is_array()).flat_map(Value::elements) {
            let branch = named("a branch of $switch", branch, &["case", "then"], 2)?;
            branches.push((*self.boxed(branch[0])?, *self.boxed(branch[1])?));
        }
        if branches.is_empty() {
            fail!(FailedToParse, "$switch needs an array of at least one branch");
        }
        Ok(Node::Switch { branches, default: parts[1].map(|_| self.boxed(parts[1])).transpose()? })
    }

    fn binding(&mut self, spec: Value<'a>) -> Result<Node> {
        let parts = named("$let", spec, &["vars", "in"], 2)?;
        let Some(variables) = parts[0].filter(|variables| variables.is_document()) else {
            fail!(FailedToParse, "the vars of $let must be a document");
        };
        let values = variables.elements().map(|value| self.parse(value)).collect::<Result<_>>()?;
        Ok(Node::Let { values, body: self.body(variables.fields().named().map(|(name, _)| name).collect(), parts[1])? })
    }

    fn iteration(&mut self, name: &str, spec: Value<'a>) -> Result<Node> {
        let parts = match name {
            "$map" => named(name, spec, &["input", "in", "as"], 2),
            "$filter" => named(name, spec, &["input", "cond", "as", "limit"], 2),
            _ => named(name, spec, &["input", "in", "initialValue"], 3),
        }?;
        let variables = match name {
            "$reduce" => vec!["this", "value"],
            _ => vec![parts[2].map_or("this", |variable| variable.as_str().unwrap_or_default())],
        };
        let (input, body) = (self.boxed(parts[0])?, self.body(variables, parts[1])?);
        Ok(match name {
            "$map" => Node::Map { input, body },
            "$filter" => Node::Filter { input, condition: body, limit: self.boxed(parts[3])? },
            _ => Node::Reduce { input, initial: self.boxed(parts[2])?, body },
        })
    }

    fn call(&mut self, name: &str, spec: Value<'a>) -> Result<Node> {
        let Some(function) = FAMILIES.into_iter().flatten().find(|function| function.name == name) else {
            fail!(InvalidPipelineOperator, "the expression {name} is unknown or not supported");
        };
        let has_names = spec.is_document() && !spec.fields().any(|(name, _)| name.starts_with(b"$"));
        let mut arguments = Vec::new();
        match function.shape {
            Shape::Listed(least, most) => arguments.extend(self.listed(name, spec, least, most)?.into_iter().map(Some)),
            Shape::FirstOrNamed(_) if !has_names => arguments.push(self.listed(name, spec, 1, 1)?.pop()),
            Shape::FirstOrNamed(names) => self.by_name(named(name, spec, names, 1)?, &mut arguments)?,
            Shape::Named(names, required) => self.by_name(named(name, spec, names, required)?, &mut arguments)?,
        }
        if name == "$getField" && !has_names {
            arguments.push(Some(self.path("$CURRENT")?));
        }
        Ok(Node::Call { function, pattern: patterns::precompile(name, &arguments)?, arguments })
    }

    fn by_name(&mut self, specs: Vec<Option<Value<'a>>>, arguments: &mut Vec<Option<Node>>) -> Result<()> {
        for spec in specs {
            arguments.push(spec.map(|spec| self.parse(spec)).transpose()?);
        }
        Ok(())
    }
}

fn check_count(operator: &str, count: usize, least: usize, most: usize) -> Result<()> {
    match count {
        _ if (least..=most).contains(&count) => Ok(()),
        _ if least == most => fail!(Location(16020), "{operator} takes exactly {least} arguments, not {count}"),
        _ if count < least => fail!(Location(28667), "{operator} takes at least {least} arguments, not {count}"),
        _ => fail!(Location(28667), "{operator} takes at most {most} arguments, not {count}"),
    }
}

/// Computes a node of constants now. If that fails, the error waits until a document reaches the node.
fn fold(node: Node) -> Node {
    /// Larger constants are computed when needed, so that a short expression can't hold much memory.
    const MAX_FOLDED_BYTES: usize = 64 << 10;
    let constant = |node: &Node| node.constant().is_some();
    let foldable = match &node {
        Node::Array(elements) | Node::IfNull(elements) => elements.iter().all(constant),
        Node::Document(fields) => fields.iter().all(|(_, value)| constant(value)),
        Node::Call { function, arguments, .. } => function.name != "$rand" && arguments.iter().flatten().all(constant),
        _ => false,
    };
    let small = |value: &Datum| matches!(node, Node::Array(_)) || value.or_null().bytes().len() <= MAX_FOLDED_BYTES;
    let value = foldable.then(|| node.evaluate(Bindings::new(Value::EMPTY_DOCUMENT)).ok()).flatten();
    value.filter(small).map(Datum::into_owned).map_or(node, Node::Constant)
}
