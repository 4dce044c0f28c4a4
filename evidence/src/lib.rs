//! Signed receipts, keys and the ledger of th.
