"""What a plan calls its jobs."""

import re

from fa_ci.planning.job import Job
from fa_ci.records.shards import Shard


def name_of(job: Job, shard: Shard | None = None) -> str:
    details = [job.variant] if job.variant else []
    if shard and shard.count > 1:
        details.append(f"shard {shard}")
    return f"{job.package_name} on {job.platform_name}" + (f" ({', '.join(details)})" if details else "")


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", name)[:100].strip("-.")
