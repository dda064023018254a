"""The variables by which a launcher, or a user's own script, tells a process about its job."""

HOSTS = "D2TJAX_HOSTS"
"""`auto` on a TPU or under Slurm, or else `INDEX/COUNT` beside `JAX_COORDINATOR_ADDRESS`."""
DEVICES = "D2TJAX_DEVICES"
"""`PLATFORM` or `PLATFORM:COUNT`, over all hosts. A process that sees others stops."""
JOB = "D2TJAX_JOB"
"""The name of a launched job. Jobs of one run keep their measurements in separate files."""
