from fedkeys.cli import main

main()
