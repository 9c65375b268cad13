"""The same as `polyroute generate`."""

from polyroute.commands.cli import run

if __name__ == "__main__":
    run("generate")
