from segeval_dist.cli import main

raise SystemExit(main())
