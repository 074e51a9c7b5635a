from ode.cli.main import main

main(prog_name="ode")
