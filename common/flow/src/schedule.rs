//! When a processor fires.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Schedule {
    pub every: Duration,
}
