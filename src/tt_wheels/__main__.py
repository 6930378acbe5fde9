from tt_wheels.cli import main

main()
