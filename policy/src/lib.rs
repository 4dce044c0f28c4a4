//! What a job under th may run and touch.
