from ranwatch.cli import main

main()
