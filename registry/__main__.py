from registry.cli.main import run

run()
