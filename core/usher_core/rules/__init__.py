"""Every rule of Usher, as pure functions: a snapshot of what was read goes in, and the next step comes out.

Start at `decide`. It takes a `snapshot`, returns one of the `steps`, and leaves the work to `lifecycle` for a
job and to `executors` for one executor. `job` and `pods` derive what those need to know about a job and its
pods. `migration` deals with what other releases of Usher stored.
"""
