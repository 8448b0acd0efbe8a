cairn_tests(cli cairn_cli)
