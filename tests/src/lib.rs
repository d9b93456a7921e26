//! Whole-product tests, fault tests and benchmarks.
