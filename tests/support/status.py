"""For fairseq's decoding commands, which end with status 3 if an output is not as asked."""

from unittest import mock


def failing(command, *args):
    """What `generate` or `interactive` printed before it ended so."""
    with mock.patch("sys.exit") as stop:
        output = command(*args)
    stop.assert_called_once_with(3)
    return output
