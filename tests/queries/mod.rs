//! Property tests of the order, the prover and the planner, over random documents and filters. A seed fixes each run.

mod covered;
mod generator;
mod implication;
mod long_fields;
mod order;
mod patterns;
mod planner;
mod plans;
mod short_cuts;
