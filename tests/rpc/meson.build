unit_tests += [['rpc', 'address', [rpc_client_dep]], ['rpc', 'protocol', [rpc_client_dep]]]
