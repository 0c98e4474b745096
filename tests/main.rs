//! Tests of ebbdb as a whole, through its public interface. They share one binary, which links once.

mod aggregate;
mod changes;
mod commands;
mod conformance;
mod crash_harness;
mod field_reports;
mod formats;
mod kill;
mod ledger;
mod library;
mod limits;
mod queries;
mod repair;
mod reports;
mod support;
mod thresholds;
mod transactions;
