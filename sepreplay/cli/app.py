"""The commands of `sepreplay`."""

from sepfit import cli
from sepreplay.cli import live, replay

app = cli.make_program("Replay pricing policies against your sales, and let one set real prices.")

for command in (replay.run, replay.growth, replay.study):
    app.command(rich_help_panel="Replay")(command)
for command in (live.start, live.decide, live.learn, live.evaluate):
    app.command(rich_help_panel="Live pricing")(command)
