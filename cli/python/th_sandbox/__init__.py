"""Runs commands under `th`, with no network and a signed receipt each. `th` makes every decision."""

from .job import Error, Job, JobFailed, PoolLost, Refused, Result
from .pool import Pool, run
from .receipts import NotVerified, public_key, verify

__all__ = [
    "Error",
    "Job",
    "JobFailed",
    "NotVerified",
    "Pool",
    "PoolLost",
    "Refused",
    "Result",
    "public_key",
    "run",
    "verify",
]
