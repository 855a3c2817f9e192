"""`evenrank warm`."""

from evenrank.cli import terminal


def warm() -> None:
    """Compile every kernel now, on all cores, so that no first run has to.

    Run it after each install or upgrade, such as while building an image. Any user who can read the
    cache then uses it, on the same kind of processor.

    For example:
      evenrank warm
    """
    from evenrank import warming

    if folders := warming.warm():
        terminal.say(*(f"The compiled kernels are in {folder}" for folder in folders))
    else:
        terminal.say("Nothing was compiled, since NUMBA_DISABLE_JIT is set.")
