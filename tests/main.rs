//! Tests of ebbdb as a whole, through its public interface. They share one binary, which links once.

mod aggregate;
mod commands;
mod conformance;
mod crash_harness;
mod field_reports;
mod kill;
mod ledger;
mod library;
mod limits;
mod queries;
mod support;
mod transactions;
