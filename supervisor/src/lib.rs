//! Builds the boundary, holds the job until it is attested, then watches it.
