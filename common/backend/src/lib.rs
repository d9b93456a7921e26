//! Where Flumen's own data lives: embedded, or on a cluster.
