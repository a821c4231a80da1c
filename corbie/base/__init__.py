"""Plain data, its CBOR and JSON forms, errors and every named bound."""
