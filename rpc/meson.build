# What a runner needs: no LLVM, XGBoost or SQLite.
rpc_client_needs = [measure_dep, dependency('libcurl', version: '>=7.87', include_type: 'system')]
rpc_client_dep = declare_dependency(
  link_with: static_library(
    'rpc_client',
    files('address.c', 'agent.c', 'client.c', 'lease.c', 'protocol.c'),
    dependencies: rpc_client_needs,
  ),
  dependencies: rpc_client_needs,
)

if runner_only
  subdir_done()
endif

# The daemon's side.
rpc_server_needs = [scheduler_dep, report_dep, rpc_client_dep]
rpc_server_dep = declare_dependency(
  link_with: static_library(
    'rpc_server',
    files(
      'server.c',
      'server/access.c',
      'server/connection.c',
      'server/database_route.c',
      'server/http.c',
      'server/job_routes.c',
      'server/listener.c',
      'server/metrics.c',
      'server/reply.c',
      'server/report_routes.c',
      'server/request.c',
      'server/routes.c',
      'server/runner_routes.c',
      'server/work_queue.c',
    ),
    dependencies: [
      rpc_server_needs,
      dependency('libmicrohttpd', include_type: 'system'),
      dependency('gnutls', include_type: 'system'),
    ],
  ),
  dependencies: rpc_server_needs,
)
