# The cases are thin, and compile much faster unoptimised. The time goes in the lab and the models.
core_lab = static_library('core_lab',
  service_sources,
  files('lab.cc', 'scattered_buffer.cc', 'workload/active_model.cc', 'workload/call_model.cc',
        'workload/memory_model.cc',
        'workload/message_model.cc', 'workload/nuisances.cc', 'workload/upheavals.cc',
        'workload/world.cc'),
  dependencies: [cluster_dep, gtest_dep], override_options: ['optimization=1'])
core_test = executable('core_test',
  files('active_message_test.cc', 'batching_test.cc', 'call_test.cc', 'liveness_test.cc',
        'congestion_test.cc', 'connection_test.cc',
        'delivery_test.cc', 'injected_test.cc', 'junk_test.cc', 'limits_test.cc', 'link_pacer_test.cc',
        'look_ahead_test.cc', 'match_index_test.cc', 'matching_test.cc', 'patience_test.cc',
        'moving_test.cc', 'neighbour_test.cc', 'narrow_path_test.cc', 'own_address_test.cc',
        'peer_test.cc', 'rail_test.cc', 'remote_memory_test.cc', 'share_test.cc', 'spraying_test.cc',
        'stream_test.cc', 'wire_test.cc',
        'key_test.cc', 'session_test.cc', 'stranger_test.cc',
        'workload/workload_test.cc'),
  link_with: core_lab, dependencies: [cluster_dep, cm_dep, gtest_dep],
  override_options: ['optimization=0'])
# Parts to run side by side. The last judges the figures of long simulations, which are too
# slow for a sanitizer.
workloads = 'RandomWorkload.*'
figures = 'Congestion.*:SprayedCrowd.*:Shares/Neighbours.*:Idle.TenThousand*:Rails.FailForAThousand*'
figures += ':Pauses.EndWithHeadersOnly*'
foreach name, half : {'core': '0', 'core_other_half': '1'}
  test(name, core_test, args: '--gtest_filter=-@0@:@1@'.format(workloads, figures),
    env: {'GTEST_TOTAL_SHARDS': '2', 'GTEST_SHARD_INDEX': half}, protocol: 'gtest', timeout: 300)
endforeach
test('core_workloads', core_test, args: '--gtest_filter=' + workloads, protocol: 'gtest',
  timeout: 300)
test('core_figures', core_test, args: '--gtest_filter=' + figures, suite: 'figures',
  protocol: 'gtest', timeout: 300)
test('mutation_places', find_program('mutate'), args: '--places', suite: 'system',
  env: {'SKUA_BUILD': meson.project_build_root()})
