from vagus.cli import main

main()
