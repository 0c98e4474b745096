//! The tree of an expression, and its evaluation.

use std::sync::Arc;

use smallvec::SmallVec;

use super::call::{Call, Function};
use super::{Datum, TimeLimit, check_size, finish};
use crate::{Builder, Kind, Path, Pattern, Result, Value, fail};

#[derive(Clone, Debug)]
pub(super) enum Node {
    Constant(Datum<'static>),
    /// A variable, or a path below it.
    Variable(Variable, Option<Path>),
    Document(Vec<(String, Node)>),
    Array(Vec<Node>),
    /// An argument that was left out is `None`. A constant regular expression is compiled once, as `pattern`.
    Call {
        function: &'static Function,
        arguments: Vec<Option<Node>>,
        pattern: Option<Arc<Pattern>>,
    },
    And(Vec<Node>),
    Or(Vec<Node>),
    IfNull(Vec<Node>),
    Switch {
        branches: Vec<(Node, Node)>,
        default: Option<Box<Node>>,
    },
    Let {
        values: Vec<Node>,
        body: Box<Node>,
    },
    Map {
        input: Box<Node>,
        body: Box<Node>,
    },
    Filter {
        input: Box<Node>,
        condition: Box<Node>,
        limit: Box<Node>,
    },
    Reduce {
        input: Box<Node>,
        initial: Box<Node>,
        body: Box<Node>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Variable {
    Root,
    /// The `slot`th variable of the frame that lies `hops` frames out.
    Local {
        hops: usize,
        slot: usize,
    },
}

/// The values of the variables in reach.
#[derive(Clone, Copy)]
pub(super) struct Bindings<'a> {
    root: Value<'a>,
    frame: &'a [Datum<'a>],
    outer: Option<&'a Bindings<'a>>,
}

impl<'a> Bindings<'a> {
    #[inline]
    pub fn new(root: Value<'a>) -> Self {
        Self { root, frame: &[], outer: None }
    }

    fn with(&'a self, frame: &'a [Datum<'a>]) -> Self {
        Self { root: self.root, frame, outer: Some(self) }
    }

    #[inline]
    fn get(self, variable: Variable) -> Option<Value<'a>> {
        match variable {
            Variable::Root => Some(self.root),
            Variable::Local { hops, slot } => {
                (0..hops).try_fold(self, |inner, _| inner.outer.copied())?.frame[slot].get()
            }
        }
    }
}

impl Node {
    /// The leaves are inlined into callers, since most expressions in a hot loop are just a field or a constant.
    #[inline]
    pub fn evaluate<'a>(&'a self, bindings: Bindings<'a>) -> Result<Datum<'a>> {
        match self {
            Self::Constant(value) => Ok(Datum::of(value.get())),
            Self::Variable(variable, path) => Ok(match (bindings.get(*variable), path) {
                (Some(value), Some(path)) if value.is_document() && !path.is_dotted() => {
                    Datum::of(value.get(path.as_bytes()))
                }
                (Some(value), Some(path)) => follow(value, path.as_str()),
                (value, _) => Datum::of(value),
            }),
            _ => self.compute(bindings),
        }
    }

    fn compute<'a>(&'a self, bindings: Bindings<'a>) -> Result<Datum<'a>> {
        match self {
            Self::Constant(_) | Self::Variable(..) => self.evaluate(bindings),
            Self::Document(fields) => document(fields, bindings),
            Self::Array(elements) => array(elements.iter().map(|element| element.evaluate(bindings))),
            Self::Call { function, arguments, pattern } => call(function, arguments, pattern.as_deref(), bindings),
            Self::And(terms) => Ok((!any_is(false, terms, bindings)?).into()),
            Self::Or(terms) => Ok(any_is(true, terms, bindings)?.into()),
            Self::IfNull(choices) => first_present(choices, bindings),
            Self::Switch { branches, default } => choose(branches, default.as_deref(), bindings)?.evaluate(bindings),
            Self::Let { values, body } => bind(values, body, bindings),
            Self::Map { input, body } => over_array("$map", input, bindings, |input| map(input, body, bindings)),
            Self::Filter { input, condition, limit } => {
                over_array("$filter", input, bindings, |input| filter(input, condition, limit, bindings))
            }
            Self::Reduce { input, initial, body } => {
                over_array("$reduce", input, bindings, |input| reduce(input, initial, body, bindings))
            }
        }
    }

    fn evaluate_with(&self, frame: &[Datum], bindings: Bindings) -> Result<Datum<'static>> {
        TimeLimit::check_own()?;
        Ok(self.evaluate(bindings.with(frame))?.into_owned())
    }

    pub fn constant(&self) -> Option<&Datum<'static>> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    pub fn collect_equalities<'a>(&'a self, found: &mut Vec<(&'a Path, Value<'a>)>) {
        match self {
            Self::And(terms) => terms.iter().for_each(|term| term.collect_equalities(found)),
            Self::Call { function, arguments, .. } if function.name == "$eq" => {
                // A path through an array makes a new array, which no filter on that path would find.
                if let [Some(Self::Variable(Variable::Root, Some(path))), Some(Self::Constant(value))]
                | [Some(Self::Constant(value)), Some(Self::Variable(Variable::Root, Some(path)))] = &arguments[..]
                    && let Some(value) =
                        value.get().filter(|value| !matches!(value.kind(), Kind::Array | Kind::Undefined))
                {
                    found.push((path, value));
                }
            }
            _ => {}
        }
    }
}

/// The value at `path`. In an array, the path is followed in each document, and the results form an array.
pub(super) fn follow<'a>(value: Value<'a>, path: &str) -> Datum<'a> {
    if value.is_array() {
        let mut found = Builder::new();
        for element in value.elements().filter(|element| element.is_document()) {
            if let Some(value) = follow(element, path).get() {
                found.push(value);
            }
        }
        return found.finish_as(Kind::Array).into();
    }
    match path.split_once('.') {
        Some((first, rest)) => value.get(first).map_or(Datum::Missing, |inner| follow(inner, rest)),
        None => Datum::of(value.get(path)),
    }
}

fn document(fields: &[(String, Node)], bindings: Bindings) -> Result<Datum<'static>> {
    let mut document = Builder::new();
    for (name, node) in fields {
        if let Some(value) = node.evaluate(bindings)?.get() {
            check_size(document.append(name, value).size())?;
        }
    }
    Ok(finish(document, Kind::Document)?.into())
}

fn array<'a>(elements: impl Iterator<Item = Result<Datum<'a>>>) -> Result<Datum<'static>> {
    let mut array = Builder::new();
    for element in elements {
        check_size(array.push(element?.or_null()).size())?;
    }
    Ok(finish(array, Kind::Array)?.into())
}

/// Evaluates `nodes` to be held together, so their sizes count together.
fn evaluate_all<'a>(
    nodes: impl Iterator<Item = Option<&'a Node>>,
    bindings: Bindings<'a>,
    values: &mut SmallVec<Datum<'a>, 3>,
) -> Result<()> {
    let mut bytes = 0;
    for node in nodes {
        let value = node.map_or(Ok(Datum::Missing), |node| node.evaluate(bindings))?;
        if let Datum::Owned(value) = &value {
            bytes += value.as_value().bytes().len();
            check_size(bytes)?;
        }
        values.push(value);
    }
    Ok(())
}

fn call(
    function: &Function,
    nodes: &[Option<Node>],
    pattern: Option<&Pattern>,
    bindings: Bindings,
) -> Result<Datum<'static>> {
    let mut values = SmallVec::new();
    evaluate_all(nodes.iter().map(Option::as_ref), bindings, &mut values)?;
    Call { function, nodes, values: &values, pattern }.run()
}

fn bind(values: &[Node], body: &Node, bindings: Bindings) -> Result<Datum<'static>> {
    let mut frame = SmallVec::new();
    evaluate_all(values.iter().map(Some), bindings, &mut frame)?;
    body.evaluate_with(&frame, bindings)
}

fn any_is(truth: bool, terms: &[Node], bindings: Bindings) -> Result<bool> {
    for term in terms {
        if term.evaluate(bindings)?.is_truthy() == truth {
            return Ok(true);
        }
    }
    Ok(false)
}

fn first_present<'a>(choices: &'a [Node], bindings: Bindings<'a>) -> Result<Datum<'a>> {
    let mut value = Datum::Missing;
    for choice in choices {
        value = choice.evaluate(bindings)?;
        if !value.or_null().is_nullish() {
            break;
        }
    }
    Ok(value)
}

fn choose<'a>(branches: &'a [(Node, Node)], default: Option<&'a Node>, bindings: Bindings) -> Result<&'a Node> {
    for (case, then) in branches {
        if case.evaluate(bindings)?.is_truthy() {
            return Ok(then);
        }
    }
    let Some(default) = default else { fail!(Location(40066), "no branch of $switch matched, and it has no default") };
    Ok(default)
}

fn over_array(
    operator: &str,
    input: &Node,
    bindings: Bindings,
    run: impl FnOnce(Value) -> Result<Datum<'static>>,
) -> Result<Datum<'static>> {
    match input.evaluate(bindings)?.or_null() {
        input if input.is_array() => run(input),
        input if input.is_nullish() => Ok(Datum::NULL),
        input => fail!(TypeMismatch, "the input of {operator} must be an array, not {}", input.kind()),
    }
}

fn map(input: Value, body: &Node, bindings: Bindings) -> Result<Datum<'static>> {
    array(input.elements().map(|element| body.evaluate_with(&[Datum::Borrowed(element)], bindings)))
}

fn filter(input: Value, condition: &Node, limit: &Node, bindings: Bindings) -> Result<Datum<'static>> {
    let limit = match limit.evaluate(bindings)?.or_null() {
        limit if limit.is_nullish() => usize::MAX,
        limit if let Some(limit @ 1..) = limit.to_exact_i64() => limit as usize,
        limit => fail!(BadValue, "the limit of $filter must be a positive integer, not {limit}"),
    };
    let kept = input.elements().map(Datum::Borrowed).filter_map(|element| {
        let verdict = condition.evaluate_with(std::slice::from_ref(&element), bindings);
        verdict.map(|verdict| verdict.is_truthy().then_some(element)).transpose()
    });
    array(kept.take(limit))
}

fn reduce(input: Value, initial: &Node, body: &Node, bindings: Bindings) -> Result<Datum<'static>> {
    let initial = initial.evaluate(bindings)?.into_owned();
    input
        .elements()
        .try_fold(initial, |value, element| body.evaluate_with(&[Datum::Borrowed(element), value], bindings))
}
