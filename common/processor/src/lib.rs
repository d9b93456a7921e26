//! The interface that processors and services implement.
