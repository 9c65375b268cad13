"""The same as `polyroute analyze`."""

from polyroute.commands.cli import run

if __name__ == "__main__":
    run("analyze")
