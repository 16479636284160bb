executable('sim_congestion', files('congestion.cc'), dependencies: cluster_dep)
executable('sim_scale', files('scale.cc'), dependencies: cluster_dep)
executable('sim_isolation', files('isolation.cc'), dependencies: cluster_dep)
executable('sim_fabric', files('fabric.cc'), dependencies: cluster_dep)
