//! Revisions, the planner and the control API.
