from keepsight_service.cli import main

main()
