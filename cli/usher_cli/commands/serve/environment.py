"""Points the functions at the cluster and the user that `serve` itself has."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from usher_cli.console.connection import POD_VARIABLES, Connection
from usher_cli.sandbox.process import scratch_directory


@contextmanager
def environment_for(connection: Connection) -> Iterator[dict[str, str]]:
    """Start the functions within the block. They read their kubeconfig once, before they listen."""
    if (choice := connection.choice) is None:
        yield dict(os.environ)
        return
    kubeconfig = choice.alone()
    if plugin := choice.user.plugin:
        if plugin.interactive_mode == "Always":
            raise choice.refusal(
                "Its credential plugin has `interactiveMode: Always`, and the functions have no terminal. "
                "Use IfAvailable, or a token."
            )
        # A plugin may itself run kubectl, which has to see what the user's does.
        own = [{"name": name, "value": os.environ.get(name, "")} for name in ("KUBECONFIG", *POD_VARIABLES)]
        kubeconfig["users"][0]["user"]["exec"]["env"][:0] = own
    with scratch_directory() as directory:
        file = directory / "kubeconfig"
        file.touch(mode=0o600)
        file.write_text(json.dumps(kubeconfig, ensure_ascii=False), encoding="utf-8")
        # In a pod, the functions would prefer its ServiceAccount.
        kept = {name: value for name, value in os.environ.items() if name not in POD_VARIABLES}
        yield kept | {"KUBECONFIG": str(file)}
