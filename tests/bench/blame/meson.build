# SPDX-License-Identifier: BSD-3-Clause
executable('score_blame', 'score_blame.c', '../../sim/link_trial.c', '../../sim/sim_clos.c',
  '../../unit/fabric/model_fabric.c', include_directories: '../../sim',
  dependencies: [lib['diagnose'], lib['fleet'], lib['overview'], test_support])
