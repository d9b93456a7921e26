//! NiFi's Expression Language, call expressions and JSONPath.
