//! What cannot be tested from outside the binary: the backends' contract, and processors that crash on purpose.

mod backend;
mod crashes;
mod place;
