from vqaprobe_cli.main import main

raise SystemExit(main())
