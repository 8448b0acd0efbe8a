cairn_tests(server cairn_server)
