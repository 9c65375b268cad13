"""The same as `polyroute train`."""

from polyroute.commands.cli import run

if __name__ == "__main__":
    run("train")
