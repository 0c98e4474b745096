//! Proves that one filter implies another, so that a partial or sparse index holds every answer to a query.
//!
//! The prover may miss a proof, but never finds a false one. Its main rule is that two leaves on one path look at the
//! same values, so one implies the other if it accepts no value that the other refuses. Leaves are never combined: on
//! an array, each may be satisfied by a different element.

use crate::path::split_first;
use crate::{Comparison, Condition, Path, Test, Value, array_index};

impl Condition {
    /// Whether every document that satisfies this is sure to satisfy `goal`.
    pub fn implies(&self, goal: &Self) -> bool {
        all_imply(&[self], goal)
    }
}

/// Whether every document that satisfies all of `premises` is sure to satisfy `goal`.
pub fn all_imply(premises: &[&Condition], goal: &Condition) -> bool {
    match goal {
        Condition::And(goals) => goals.iter().all(|goal| all_imply(premises, goal)),
        Condition::Field(path, test) => {
            premises.iter().any(|premise| proves(premise, Goal { path: path.as_bytes(), test }))
        }
        Condition::Or(branches) => {
            branches.iter().any(|branch| all_imply(premises, branch))
                || premises.iter().any(|premise| in_every_case(premise, goal))
        }
        Condition::Not(_) | Condition::Expression(_) => false,
    }
}

/// Splits `premise` into cases, which may each prove a different branch of `goal`.
fn in_every_case(premise: &Condition, goal: &Condition) -> bool {
    match premise {
        Condition::Or(cases) => cases.iter().all(|case| case.implies(goal)),
        Condition::And(all) => all.iter().any(|premise| in_every_case(premise, goal)),
        Condition::Field(path, Test::In(members)) if members.patterns.is_empty() => (members.values.iter())
            .all(|value| Condition::Field(path.clone(), Test::Compare(Comparison::Eq, value.clone())).implies(goal)),
        _ => false,
    }
}

/// A leaf to prove.
#[derive(Clone, Copy)]
struct Goal<'a> {
    path: &'a [u8],
    test: &'a Test,
}

fn proves(premise: &Condition, goal: Goal) -> bool {
    match premise {
        Condition::And(all) => all.iter().any(|premise| proves(premise, goal)),
        Condition::Or(cases) => cases.iter().all(|case| proves(case, goal)),
        Condition::Field(path, test) if path.as_bytes() == goal.path => {
            is_stricter(test, goal.test) || element_proves(path, test, goal)
        }
        Condition::Field(path, test) => {
            let is_below = matches!(path.as_bytes().strip_prefix(goal.path), Some([b'.', ..]));
            is_below && matches!(goal.test, Test::Exists) && !test.accepts_missing() || element_proves(path, test, goal)
        }
        // These two rules need a path without dots: `a.b` in `{a: []}` is neither there nor missing.
        Condition::Not(inner) => match (&**inner, goal.test) {
            (Condition::Field(path, Test::Exists), test) if test.accepts_missing() => {
                path.as_bytes() == split_first(goal.path).0
            }
            (_, Test::Exists) => truth_without(inner, goal.path) == Some(true),
            _ => false,
        },
        Condition::Expression(_) => false,
    }
}

/// The truth of `condition` in documents that lack the top-level field `name`, if that alone decides it.
fn truth_without(condition: &Condition, name: &[u8]) -> Option<bool> {
    match condition {
        Condition::And(all) => all.iter().try_fold(true, |truth, next| Some(truth & truth_without(next, name)?)),
        Condition::Not(inner) => truth_without(inner, name).map(|truth| !truth),
        Condition::Field(path, test) if split_first(path.as_bytes()).0 == name => Some(test.accepts_missing()),
        _ => None,
    }
}

/// Whether the element that an `$elemMatch` found is a witness for `goal`. At a position in an array, a leaf does not
/// open a further array, though `$elemMatch` does.
fn element_proves(path: &Path, test: &Test, goal: Goal) -> bool {
    let Test::SomeElement(filter) = test else { return false };
    if path.has_position() || !goal.test.opens_arrays() {
        return false;
    }
    if let Some(condition) = filter.on_value() {
        let is_witness = |leaf: &Condition| matches!(leaf, Condition::Field(_, test) if is_stricter(test, goal.test));
        return path.as_bytes() == goal.path && condition.conjuncts().iter().any(is_witness);
    }
    // The element may be an array, which a path does not enter by name, and which lacks every name.
    let is_name = |rest: &&[u8]| array_index(split_first(rest).0).is_none();
    let inside = filter.on_fields().zip(path.strip_from(goal.path).filter(is_name));
    !goal.test.accepts_missing() && inside.is_some_and(|(condition, path)| proves(condition, Goal { path, ..goal }))
}

/// Whether `loose` accepts all that `strict` does, a missing value included.
fn is_stricter(strict: &Test, loose: &Test) -> bool {
    if strict.accepts_missing() && !loose.accepts_missing() {
        return false;
    }
    // Unlike `$type`, comparisons treat equal values alike.
    let accepts = |value: Value| loose.accepts(value).unwrap_or(false);
    match (strict, loose) {
        (_, Test::Exists) => true,
        (Test::Compare(Comparison::Eq, value), Test::Compare(..) | Test::In(_)) => accepts(value.as_value()),
        (Test::Type(few), Test::Type(many)) => few.iter().all(|kind| many.has(kind)),
        (Test::Regex(pattern), Test::In(members)) => members.has_pattern(pattern),
        (Test::In(few), Test::In(many)) => {
            few.values.iter().all(|value| accepts(value.as_value()))
                && few.patterns.iter().all(|pattern| many.has_pattern(pattern))
        }
        _ => strict.possible().is_within(loose.certain()),
    }
}
