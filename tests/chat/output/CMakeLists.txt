cairn_tests(output cairn_chat)
