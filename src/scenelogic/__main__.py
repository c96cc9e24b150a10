from scenelogic.cli import main

main()
