from toolscope.cli import main

main()
