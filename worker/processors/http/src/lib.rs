//! HTTP clients and servers.
