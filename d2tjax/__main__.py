from d2tjax.cli.main import main

main()
